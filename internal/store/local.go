package store

import (
	"context"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
)

// Local is the store in this process's memory. It never fails.
type Local struct{ Memory *memory.Memory }

// Tiers gives one limit for each shape: the last that the key was charged under.
func (l Local) Tiers(_ context.Context, t Target) (all []algo.Spec, last algo.Spec, _ error) {
	all, last = t.Limit.Rule.tiers.Limits(l.Memory.Hash(t.Key))
	return all, last, nil
}

// Degraded is always false.
func (Local) Degraded() bool { return false }

// Decide holds every op's lock while it decides. Each rule has tables of its
// own and all requests lock them in rule order, so none can deadlock.
func (l Local) Decide(_ context.Context, ops []Op, out []Result, mode Mode) error {
	if op := &ops[0]; len(ops) == 1 && op.Limit.Rule.strikes == nil && len(op.Owner) == 0 {
		v, now := op.Limit.Counter.Take(l.Memory.Hash(op.Key), op.Request(mode.Charges()))
		out[0] = op.Result(v, now, mode.Charges())
		return nil
	}
	l.Memory.Tidy(l.decideLocked(ops, out, mode))
	return nil
}

// decideLocked returns the time of its decision.
func (l Local) decideLocked(ops []Op, out []Result, mode Mode) int64 {
	hashes := make([]uint64, 0, 8)
	for i := range ops {
		hashes = append(hashes, l.Memory.Hash(ops[i].Key))
		ops[i].Limit.lock(hashes[i])
	}
	defer func() { // the clock may be the user's, and panic
		for i := range ops {
			ops[i].Limit.unlock(hashes[i])
		}
	}()
	now, charge := l.Memory.Now(), mode.Charges()
	for i := range ops {
		op, r := &ops[i], &out[i]
		// Nothing after the last op can deny the request, so that one needs no check before its charge.
		atOnce := charge && i == len(ops)-1 && op.Limit.Rule.strikes == nil
		*r = Result{Now: now}
		if op.decide(r, hashes[i], atOnce); op.Limit.Rule.strikes != nil {
			r.Verdict = op.Limit.Rule.penalise(r.Verdict, hashes[i], now, mode)
		}
		charge = charge && !op.Denies(r)
	}
	for i := range ops {
		op, r := &ops[i], &out[i]
		if charge && r.Allowed && !r.Charged {
			op.decide(r, hashes[i], true)
		}
		if op.listed() {
			l.list(&op.Target, hashes[i], now, op.ListFor(r, mode), r.Remaining == 0)
		}
	}
	return now
}

func (op *Op) decide(r *Result, hash uint64, charge bool) {
	r.Verdict = op.Limit.Counter.Decide(hash, r.Now, op.Request(charge))
	r.Charged = charge && r.Allowed && op.Cost > 0 && !op.CheckOnly
}

// penalise adds a key's block to a limit's verdict. A denial earns a strike.
func (r *Rule) penalise(v algo.Verdict, hash uint64, now int64, mode Mode) algo.Verdict {
	strikes := r.strikes.Get(hash)
	if strikes.Wait(now) > 0 {
		r.strikes.MarkDenied(hash)
	} else if !v.Allowed && mode.Strikes() {
		strikes = r.Penalty.Strike(strikes, now)
		r.strikes.Put(hash, strikes, now)
	}
	return v.WithBlock(strikes.Wait(now))
}

func (l *Limit) lock(hash uint64) {
	if l.Counter.Lock(hash); l.Rule.strikes != nil {
		l.Rule.strikes.Lock(hash)
	}
}

func (l *Limit) unlock(hash uint64) {
	if l.Counter.Unlock(hash); l.Rule.strikes != nil {
		l.Rule.strikes.Unlock(hash)
	}
}

// Adjust applies each change.
func (l Local) Adjust(_ context.Context, changes []Adjustment) (missed bool, _ error) {
	for i := range changes {
		a, hash := &changes[i], l.Memory.Hash(changes[i].Key)
		switch a.Kind {
		case Refund, Cancel, Release:
			missed = a.Limit.Counter.Refund(hash, a.Cost, a.Receipt, a.Kind == Cancel) || missed
		case Debit:
			if a.Cost > 0 {
				a.Limit.Counter.Debit(hash, a.Cost)
			}
		case Reset:
			a.Limit.Rule.forget(hash)
		}
		if a.listed() {
			l.unlistIfFresh(&a.Target, hash)
		}
	}
	return missed, nil
}
