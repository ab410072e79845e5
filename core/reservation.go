package core

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/background"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/wait"
)

// Reservation is a [Limiter]'s decision on a charge that can still be changed.
// Only the first Settle or Release counts, and on a denial none does.
type Reservation struct {
	Decision
	// open is nil if there is nothing to settle.
	open *reservation
}

// Reserve charges key an estimate, which the caller corrects once it knows the
// true cost. Like [Limiter.AllowN] it does not wait, and a denial is not an error.
//
// An estimate of zero is admitted only while a unit is left. Under [InFlight],
// the reservation holds that many slots until it is settled. Under [InFlightQueue]
// it waits for them: a full queue is a denial, and if ctx ends first, the error is ctx's.
func (l *Limiter) Reserve(ctx context.Context, key string, estimate int) (*Reservation, error) {
	l = l.current()
	op := store.Op{Target: store.Target{Limit: l.limit, Key: []byte(key)}, Cost: int64(estimate)}
	op.AllowDebit()
	result, err := l.reserve(ctx, key, op)
	r := new(Reservation)
	if err == nil || errors.Is(err, ErrCostTooHigh) {
		r.Decision = decisionOf(l.limit, &result)
	}
	if r.Allowed && !l.limit.Stateless() {
		r.open = new(reservation)
		r.open.record(&l.engine, []store.Op{op}, []store.Result{result}, nil)
	}
	var waited time.Duration
	if result.Allowed {
		waited = time.Duration(result.Wait)
	}
	l.notify(ctx, key, &result, waited, err)
	return r, err
}

func (l *Limiter) reserve(ctx context.Context, key string, op store.Op) (store.Result, error) {
	if !wait.MayWaitForSlots(&op) {
		return l.decideRegardless(ctx, key, op, store.Charge)
	}
	req := wait.SlotRequest{Ops: []store.Op{op}, Results: make([]store.Result, 1)}
	req.Ask = func(mode store.Mode) (err error) {
		req.Results[0], err = l.decideRegardless(ctx, key, req.Ops[0], mode)
		return err
	}
	err := l.queues.TakeSlots(ctx, &req)
	if err == nil && !req.Results[0].Allowed {
		err = expired(ctx)
	}
	return req.Results[0], err
}

// expired is ctx's error if its deadline has passed, even if its timer has yet to fire.
func expired(ctx context.Context) error {
	if wait.TimeLeft(ctx) == 0 {
		return context.DeadlineExceeded
	}
	return nil
}

// Settle makes cost the final one. Less than the estimate is a refund. More is
// charged whatever is left, and the key is denied until it has room again.
// Under [InFlight], any cost frees the slots.
//
// A negative cost is an error, and leaves the reservation open. Settle works
// even if ctx has ended.
func (r *Reservation) Settle(ctx context.Context, cost int) error {
	if cost < 0 {
		return errNegativeCost
	}
	if r == nil || r.open == nil || !r.open.close() {
		return nil
	}
	r.open.changes[0].Settle(int64(cost))
	return r.open.apply(ctx)
}

// Release gives the whole charge back.
func (r *Reservation) Release(ctx context.Context) error { return r.Settle(ctx, 0) }

// reservation is the charges of an admitted request, which stay open until it is settled.
type reservation struct {
	engine *engine
	// changes starts as the refund of each op's charge. Its holder edits them to bring about the final costs, and then calls apply.
	changes []store.Adjustment
	settled atomic.Bool
	// watched is the quotas whose thresholds are checked once the costs are final.
	watched []watch
	// cleanup frees the slots of a reservation that is dropped.
	cleanup runtime.Cleanup
}

// record notes what ops were charged. buf is memory for that, or nil.
func (r *reservation) record(e *engine, ops []store.Op, results []store.Result, buf []store.Adjustment) {
	r.engine, r.changes = e, store.UndoAll(buf, ops, results)
	var slots []store.Adjustment
	for i := range r.changes {
		if a := &r.changes[i]; a.Kind == store.Release && a.Cost > 0 {
			slots = append(slots, *a)
		}
	}
	if slots != nil {
		r.cleanup = runtime.AddCleanup(r, freeDropped, &reservation{engine: e, changes: slots})
	}
}

// freeDropped must not block, since cleanups share a goroutine.
func freeDropped(r *reservation) {
	go background.Run(r.engine.logBackground, func() {
		r.engine.dropLog.Do(func() {
			r.engine.log(slog.LevelWarn, "a reservation was dropped unsettled, and held its slots until the garbage collector found it; defer its Release")
		})
		_ = r.apply(context.Background())
	})
}

// close reports whether its caller is the first, and so the one to apply the changes.
func (r *reservation) close() bool { return !r.settled.Swap(true) }

func (r *reservation) tellThresholds(ctx context.Context) {
	for _, w := range r.watched {
		r.engine.tell(ctx, w, false)
	}
}

// apply sends the changes even if ctx has ended. The store reports its own failures.
func (r *reservation) apply(ctx context.Context) error {
	r.cleanup.Stop()
	defer r.tellThresholds(ctx)
	changes := store.Effective(r.changes)
	if len(changes) == 0 {
		return nil
	}
	if r.engine.shared {
		ctx = context.WithoutCancel(ctx)
	}
	_, err := r.engine.store.Adjust(ctx, changes)
	for i := range changes {
		r.engine.queues.SlotsFreed(&changes[i].Target)
	}
	return err
}
