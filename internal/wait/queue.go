package wait

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/background"
	"github.com/weir-go/weir/internal/store"
)

// Queues has a queue for each key of a bucket in which this instance has places,
// and a wait list for each key whose slots are awaited.
type Queues struct {
	Store store.Store
	// Log is for errors that no request is there to take.
	Log func(error)

	mu    sync.Mutex // also guards each queue
	byKey map[queueKey]*queue

	slots lists
}

type queueKey struct {
	limit uint64 // its ID, which a tier keeps when it is made again
	key   string
	// decidedBy keeps the places that memory promised in an outage apart from the store's.
	decidedBy store.DecidedBy
}

// queue keeps one key's places in step with time and with the store.
type queue struct {
	*Queues
	places
	id     queueKey
	target store.Target
	// The store's clock read storeTime at localTime.
	storeTime int64
	localTime time.Time
	// expiry removes a queue that has only vacant places left.
	expiry *time.Timer

	// flushing is a lock that is held across calls to the store. flushes counts the flushes that have begun.
	flushing chan struct{}
	flushes  int
}

// AwaitTurn sleeps until an admitted op may start, and corrects r if that came
// sooner than promised. If ctx ends first, the op's place goes to those behind
// it, or back to the store.
func (qs *Queues) AwaitTurn(ctx context.Context, op *store.Op, r *store.Result) error {
	if r.Wait == 0 {
		return nil
	}
	start, wait := time.Now(), time.Duration(r.Wait)
	w := &waiter{cost: op.Cost, promisedEnd: algo.Later(r.Now, r.Reset), due: start.Add(wait), timer: time.NewTimer(wait)}
	defer w.timer.Stop()
	q := qs.enqueue(w, op, r)
	select {
	case <-w.timer.C:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		q.leave(w)
		return err
	}
	if gain := q.start(w); gain > 0 {
		r.Wait, r.Reset = int64(min(time.Since(start), wait)), r.Reset-int64(gain)
	}
	return nil
}

func (qs *Queues) enqueue(w *waiter, op *store.Op, r *store.Result) *queue {
	id := queueKey{op.Limit.ID, string(op.Key), r.DecidedBy}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byKey[id]
	if q != nil {
		q.expire(r.Now) // or w could move up into a place whose time has passed
	}
	// A store that promises a place twice has forgotten the key, as after a reset.
	// A new queue then takes over, and the old one serves only the waiters that it has.
	if q == nil || !q.add(w.promisedEnd, w.cost, w) {
		q = &queue{
			Queues: qs, places: places{limit: op.Limit.Spec}, id: id, flushing: make(chan struct{}, 1),
			target: store.Target{Limit: op.Limit, Key: bytes.Clone(op.Key), Colocate: bytes.Clone(op.Colocate)},
		}
		q.add(w.promisedEnd, w.cost, w)
		if q.byKey == nil {
			q.byKey = map[queueKey]*queue{}
		}
		q.byKey[id] = q
	}
	q.storeTime, q.localTime = r.Now, time.Now()
	q.update()
	if q.vacant > 0 {
		go q.flushInBackground(q.flushes) // in the background, since w may have moved up and must not be late
	}
	return q
}

// start uses up w's place, and returns how far w had moved up.
func (q *queue) start(w *waiter) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(w, true)
	q.update()
	return w.gain
}

func (q *queue) leave(w *waiter) {
	q.mu.Lock()
	q.remove(w, false)
	q.update()
	seen := q.flushes
	q.mu.Unlock()
	q.flush(seen)
}

// update follows every change, under the lock.
func (q *queue) update() {
	now := q.storeTime + int64(time.Since(q.localTime))
	q.expire(now)
	q.moveUp(now)
	if q.expiry != nil {
		q.expiry.Stop()
	}
	switch {
	case !q.current() || len(q.flushing) > 0: // a flush ends with an update
	case len(q.spans) == 0:
		delete(q.byKey, q.id)
	case q.vacant > 0:
		q.expiry = time.AfterFunc(time.Duration(q.spans[len(q.spans)-1].end-now), func() { q.locked(q.update) })
	}
}

func (q *queue) current() bool { return q.byKey[q.id] == q }

func (q *queue) locked(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f()
}

// flush gives vacant places back to the store. seen is q.flushes when the caller made
// its change. Any flush since then has covered it, so callers who leave together share one.
func (q *queue) flush(seen int) {
	q.flushing <- struct{}{}
	defer q.locked(func() {
		<-q.flushing
		q.update()
	})
	var needed bool
	q.locked(func() {
		needed = q.flushes == seen && q.current() && q.vacant > 0
		if needed {
			q.flushes++
		}
	})
	if needed {
		q.cancelVacant(context.Background())
	}
}

func (q *queue) flushInBackground(seen int) { background.Run(q.Log, func() { q.flush(seen) }) }

// cancelVacant cancels the vacant places at the very end of the store's queue.
// Any others stay here for later waiters, since those behind them already have their times.
func (q *queue) cancelVacant(ctx context.Context) {
	found := make([]store.Result, 1)
	if err := q.Store.Decide(ctx, []store.Op{{Target: q.target}}, found, store.Peek); err != nil || found[0].DecidedBy != q.id.decidedBy {
		return
	}
	changes := []store.Adjustment{{Target: q.target, Kind: store.Cancel, Receipt: algo.Later(found[0].Now, found[0].Reset), DecidedBy: q.id.decidedBy}}
	cancel := &changes[0]
	q.locked(func() { cancel.Cost = q.dropVacant(cancel.Receipt) })
	if cancel.Cost == 0 {
		return
	}
	// After an error the store may have promised the places again, so they stay unused.
	if missed, err := q.Store.Adjust(ctx, changes); err == nil && missed {
		q.locked(func() {
			q.add(cancel.Receipt, cancel.Cost, nil)
			go q.flushInBackground(q.flushes) // whoever came between may be waiting here
		})
	}
}
