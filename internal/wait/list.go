package wait

import (
	"container/heap"
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/store"
)

// denialLifetime is how long a list's last denial also answers a newcomer. After
// that, the key may have been reset or refunded elsewhere.
const denialLifetime = 100 * time.Millisecond

// lists has a waitList for each key that somebody is waiting on.
type lists struct {
	mu    sync.Mutex // also guards each list
	byKey map[string]*waitList
}

// waitList is the callers who wait on one key of a window, or for its slots. Neither can promise a
// later turn, so they must ask again. They do so in order, and only as many at once
// as the last answer had room for, so the store's load follows the admissions.
type waitList struct {
	*lists
	key       string
	waiting   list.List // of *windowWaiter, by arrival
	deadlines deadlines
	arrivals  int
	// members counts those who have joined and not left, and units is their cost.
	members, units int64
	// asking is the cost of those who are asking the store, and room is its last Remaining.
	asking, room int64
	denial       lastDenial
	// timer lets the list ask again when the denial has run out.
	timer *time.Timer
	// resets counts the key's resets and releases on this instance.
	resets int
}

// lastDenial is the store's latest denial of a cost. It holds for any higher cost too.
type lastDenial struct {
	result store.Result
	cost   int64
	at     int64 // on the limiter's clock
	until  time.Time
}

// windowWaiter is one caller in a list.
type windowWaiter struct {
	arrival  int
	cost     int64
	deadline time.Time
	// element is its entry in the list, or nil once it has been signalled.
	element *list.Element
	// index is its place in the list's deadlines, counted from one, or zero.
	index  int
	asking bool
	// resets is waitList.resets when the waiter was last signalled.
	resets int
	// signal gets nil when it may ask. Or else it gets its answer: the denial that
	// outlasts its deadline, or an admission that another waiter has left behind.
	signal chan *store.Result
}

// waitForWindow is [Gate.Wait] for a window.
func (g *Gate) waitForWindow(ctx context.Context, key string, cost int64) (r store.Result, waited time.Duration, err error) {
	w := &windowWaiter{cost: cost, signal: make(chan *store.Result, 1)}
	w.deadline, _ = ctx.Deadline()
	waiters := g.lists.join(key, w, g.Memory.Now())
	defer func() {
		if unread := waiters.leave(w); unread != nil {
			g.handOn(waiters, cost, unread)
		}
	}()
	for queued := false; err == nil && !r.Allowed; {
		mustWait, start := len(w.signal) == 0, time.Now()
		var answer *store.Result
		select {
		case answer = <-w.signal:
		case <-ctx.Done():
		}
		if mustWait {
			waited, queued = waited+time.Since(start), true
		}
		switch {
		case answer != nil && answer.Allowed:
			return *answer, waited, nil
		case answer != nil:
			return *answer, waited, ErrDeadline
		case ctx.Err() != nil:
			return r, waited, ctx.Err()
		case queued:
			r, err = g.askForList(ctx, waiters, w)
		default:
			r, err = g.charge(ctx, key, cost)
		}
		if err == nil {
			waiters.answered(w, &r, g.Memory.Now())
		}
	}
	return r, waited, err
}

func (ls *lists) join(key string, w *windowWaiter, now int64) *waitList {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.add(key, w, now)
}

// joinUnlessFull returns nil if the list has its most members, unless the free units cover them all and w too.
func (ls *lists) joinUnlessFull(key string, w *windowWaiter, most, free int64) *waitList {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[key]; l != nil && l.members >= most && l.units+w.cost > free {
		return nil
	}
	return ls.add(key, w, 0)
}

func (ls *lists) has(key string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byKey[key] != nil
}

func (ls *lists) add(key string, w *windowWaiter, now int64) *waitList {
	l := ls.byKey[key]
	if l == nil {
		l = &waitList{lists: ls, key: key}
		if ls.byKey == nil {
			ls.byKey = map[string]*waitList{}
		}
		ls.byKey[key] = l
	}
	if now-l.denial.at > int64(denialLifetime) {
		l.denial = lastDenial{}
	}
	l.arrivals, l.members, l.units = l.arrivals+1, l.members+1, l.units+w.cost
	w.arrival, w.element = l.arrivals, l.waiting.PushBack(w)
	l.deadlines.add(w)
	l.refuseIfLate(w)
	l.advance()
	return l
}

// wake makes key's list ask again now.
func (ls *lists) wake(key string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byKey[key]; l != nil {
		l.denial = lastDenial{}
		l.resets++
		l.advance()
	}
}

// answered records the store's answer to w. If that is a denial, w goes back into the list, in order of arrival.
func (l *waitList) answered(w *windowWaiter, r *store.Result, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.room = r.Remaining
	if r.Allowed {
		return
	}
	l.asking, w.asking = l.asking-w.cost, false
	w.element = l.waiting.PushFront(w)
	l.deadlines.add(w)
	for next := w.element.Next(); next != nil && next.Value.(*windowWaiter).arrival < w.arrival; next = w.element.Next() {
		l.waiting.MoveAfter(w.element, next)
	}
	defer l.advance()
	if w.resets != l.resets {
		return // the denial may be older than the reset, so w asks again
	}
	l.denial = lastDenial{*r, w.cost, now, time.Now().Add(time.Duration(r.Wait))}
	// One that costs less is not refused yet. It is looked at again when it comes to the front.
	for len(l.deadlines) > 0 && l.deadlines[0].deadline.Before(l.denial.until) {
		l.refuseIfLate(heap.Pop(&l.deadlines).(*windowWaiter))
	}
}

// leave returns an admission that came too late for w to read.
func (l *waitList) leave(w *windowWaiter) (unread *store.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members, l.units = l.members-1, l.units-w.cost
	if w.asking {
		l.asking -= w.cost
	} else if w.element != nil {
		l.remove(w)
	}
	l.advance()
	if len(w.signal) == 0 {
		return nil
	}
	if r := <-w.signal; r != nil && r.Allowed {
		return r
	}
	return nil
}

func (l *waitList) refuseIfLate(w *windowWaiter) (refused bool) {
	d := &l.denial
	if w.cost < d.cost || w.deadline.IsZero() || !w.deadline.Before(d.until) {
		return false
	}
	r := d.result
	r.Wait = int64(time.Until(d.until))
	l.dequeue(w, &r)
	return true
}

func (l *waitList) remove(w *windowWaiter) {
	l.waiting.Remove(w.element)
	l.deadlines.remove(w)
	w.element = nil
}

func (l *waitList) dequeue(w *windowWaiter, answer *store.Result) {
	l.remove(w)
	w.resets = l.resets
	w.signal <- answer
}

// advance follows every change, under the lock. It signals those who may ask now.
func (l *waitList) advance() {
	if l.timer != nil {
		l.timer.Stop()
	}
	for l.waiting.Len() > 0 {
		w := l.waiting.Front().Value.(*windowWaiter)
		if l.refuseIfLate(w) {
			continue
		}
		if wait := time.Until(l.denial.until); wait > 0 && w.cost >= l.denial.cost {
			l.timer = time.AfterFunc(wait, func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.advance()
			})
			return
		}
		if l.asking > 0 && l.asking+w.cost > l.room {
			return
		}
		l.asking, w.asking = l.asking+w.cost, true
		l.dequeue(w, nil)
	}
	if l.asking == 0 && l.byKey[l.key] == l {
		delete(l.byKey, l.key)
	}
}
