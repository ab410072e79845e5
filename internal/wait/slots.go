package wait

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
)

// slotPoll is how often a key's first waiter asks again, since only this instance's releases wake it.
const slotPoll = 50 * time.Millisecond

// SlotRequest is a decision that may wait for the slots of an InFlightQueue. It waits in a
// [waitList], and asks about all of its ops each time, so it holds nothing meanwhile.
type SlotRequest struct {
	Ops     []store.Op
	Results []store.Result
	// Ask has the store answer Ops in Results.
	Ask func(store.Mode) error
	// Deadline is called before the first wait, and says when to give up. If it is nil, only the context does.
	Deadline func() time.Time

	mode store.Mode
	// asked is when the store was last asked.
	asked time.Time
}

// MayWaitForSlots reports whether an op waits when it finds no slot.
func MayWaitForSlots(op *store.Op) bool {
	return op.Limit.QueuesForSlots() && !op.Optional && op.Cost > 0
}

// listKey leaves out the limit, since a rule's tiers share their slots.
func listKey(t *store.Target) string { return t.Limit.Rule.Name + "\x00" + string(t.Key) }

// SlotsFreed makes those who wait for a target's slots ask again now.
func (qs *Queues) SlotsFreed(t *store.Target) {
	if t.Limit.QueuesForSlots() {
		qs.slots.wake(listKey(t))
	}
}

// TakeSlots decides a request, and waits while slots are all that it lacks. A full queue
// and a deadline that passes are denials. The Wait of an admitted op is how long it waited.
func (qs *Queues) TakeSlots(ctx context.Context, req *SlotRequest) error {
	req.mode = store.Charge
	behind := -1 // an op for which others are waiting already
	for i := range req.Ops {
		op := &req.Ops[i]
		if !MayWaitForSlots(op) {
			continue
		}
		if op.Limit.Rule.Penalty != nil {
			req.mode = store.ChargeOnly // waiting earns no strike
		}
		if req.narrower(i, behind) && qs.slots.has(listKey(&op.Target)) {
			behind = i
		}
	}
	first := req.mode
	if behind >= 0 {
		first = first.WithoutCharging()
	}
	if err := req.ask(first); err != nil {
		return err
	}
	if at := req.lacking(behind); at >= 0 {
		if err := qs.awaitSlots(ctx, req, at); err != nil {
			return err
		}
	}
	req.strike(ctx)
	return nil
}

// awaitSlots waits for op at, and then for any other whose slots have gone meanwhile.
func (qs *Queues) awaitSlots(ctx context.Context, req *SlotRequest, at int) error {
	start := time.Now()
	if req.Deadline != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, req.Deadline())
		defer cancel()
	}
	for {
		next, err := qs.takeTurns(ctx, req, at)
		switch {
		case errors.Is(err, ErrQueueFull), errors.Is(err, ErrDeadline):
			req.deny(at)
			return nil
		case err != nil:
			return err
		case next >= 0:
			at = next
		case store.Admitted(req.Ops, req.Results):
			req.Results[at].Wait = int64(time.Since(start))
			return nil
		default:
			return nil
		}
	}
}

// takeTurns stays in the list of op at for as long as that is the op to wait for. It returns the next, or -1.
func (qs *Queues) takeTurns(ctx context.Context, req *SlotRequest, at int) (next int, _ error) {
	op, r := &req.Ops[at], &req.Results[at]
	w := &windowWaiter{cost: op.Cost, signal: make(chan *store.Result, 1)}
	waiters := qs.slots.joinUnlessFull(listKey(&op.Target), w, op.Limit.Size, r.Remaining)
	if waiters == nil {
		return -1, ErrQueueFull
	}
	defer waiters.leave(w)
	last := slices.Clone(req.Results)
	for {
		select {
		case <-w.signal:
		case <-ctx.Done():
		}
		err := ctx.Err()
		if err == nil {
			err = req.ask(req.mode)
		}
		if err != nil {
			copy(req.Results, last)
			if TimeLeft(ctx) == 0 {
				err = ErrDeadline
			}
			return -1, err
		}
		next = req.lacking(-1)
		if next != at {
			waiters.answered(w, &store.Result{Verdict: algo.Verdict{Allowed: true, Remaining: r.Remaining}}, 0)
			return next, nil
		}
		copy(last, req.Results)
		waiters.answered(w, &store.Result{Verdict: algo.Verdict{Wait: int64(slotPoll), Remaining: r.Remaining}}, 0)
	}
}

// ask takes the time that has passed off what an op may wait for a bucket.
func (req *SlotRequest) ask(mode store.Mode) error {
	now := time.Now()
	for i := 0; i < len(req.Ops) && !req.asked.IsZero(); i++ {
		req.Ops[i].MaxWait = max(req.Ops[i].MaxWait-int64(now.Sub(req.asked)), 0)
	}
	req.asked = now
	return req.Ask(mode)
}

// lacking indexes the op to wait for: at, or one that was denied its slots. It is -1 if
// there is none, or if the request is denied for another reason, such as a penalty's block.
func (req *SlotRequest) lacking(at int) int {
	for i := range req.Ops {
		op, r := &req.Ops[i], &req.Results[i]
		switch {
		case !op.Denies(r):
		case !MayWaitForSlots(op) || r.Wait > op.Limit.Per:
			return -1
		case req.narrower(i, at):
			at = i
		}
	}
	return at
}

// narrower prefers a client's own queue to a shared one, which that client could otherwise fill.
func (req *SlotRequest) narrower(i, than int) bool {
	return than < 0 || req.Ops[i].Scope < req.Ops[than].Scope
}

// deny makes op at deny the request, even if it has slots, which are then for those in front.
func (req *SlotRequest) deny(at int) {
	r, guess := &req.Results[at], req.Ops[at].Limit.Per
	if r.Allowed {
		r.Verdict = algo.Verdict{Wait: guess, Reset: guess}
	}
	r.Now += int64(time.Since(req.asked))
}

// strike gives a denied request the strikes that its mode has held back.
func (req *SlotRequest) strike(ctx context.Context) {
	if req.mode.Strikes() || store.Admitted(req.Ops, req.Results) || ctx.Err() != nil {
		return
	}
	denial := slices.Clone(req.Results)
	if req.Ask(store.StrikeOnly) != nil || store.Admitted(req.Ops, req.Results) {
		copy(req.Results, denial)
	}
}
