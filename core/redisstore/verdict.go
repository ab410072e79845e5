package redisstore

import (
	"errors"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// The script decides, and replies with the state that it found. The Go algorithm
// then runs on that state to work out what is left and how long to wait, which
// needs wider integers than Lua has.

var errDisagreement = remote.Unavailable(errors.New("the script's verdict does not follow from the state that it read"))

// scriptLimit is a limit in the script's terms.
type scriptLimit struct {
	suffix string
	// n and per are the limit's numbers, or a bucket's ticks in a nanosecond and a unit.
	n, per  int64
	bucket  *algo.Bucket
	periods *algo.Periods
	// tier is the limit as text, unless it is the rule's own.
	tier string
	// replay repeats the script's decision on a key.
	replay func(op *store.Op, found keyState, now int64, charge bool) store.Result
}

func (*backend) scriptLimit(limit *store.Limit) *scriptLimit {
	known, ok := limit.Prepared.Load().(*scriptLimit)
	if !ok {
		known = newScriptLimit(limit)
		limit.Prepared.Store(known)
	}
	return known
}

func newScriptLimit(limit *store.Limit) *scriptLimit {
	l := &scriptLimit{suffix: suffixOf(limit.Spec), n: limit.N, per: limit.Per}
	if limit != limit.Rule.Default {
		l.tier = limits.Format(limit.Spec)
	}
	switch limit.Kind {
	case algo.InFlight:
		l.per, l.replay = int64(remote.LeaseTerm), replaySlots(limit.Spec)
	case algo.FixedWindow:
		l.replay = replayOn(algo.NewFixed(limit.Spec), func(n [3]int64, _, _ int64) algo.FixedState {
			return algo.FixedState{End: (n[0] + 1) * limit.Per, Count: n[1]}
		})
	case algo.Calendar:
		l.periods = limit.Periods()
		l.replay = replayOn(algo.NewFixed(limit.Spec), func(n [3]int64, _, _ int64) algo.FixedState {
			return algo.FixedState{End: n[0] * microsecond, Count: n[1]}
		})
	case algo.SlidingCounter:
		l.replay = replayOn(algo.NewCounter(limit.Spec), func(n [3]int64, _, _ int64) algo.CounterState {
			return algo.CounterState{End: (n[0] + 1) * limit.Per, Previous: int32(n[1]), Current: int32(n[2])}
		})
	case algo.SlidingLog, algo.StrictWindow:
		log := algo.NewLog(limit.Spec)
		l.replay = replayOn(log, func(n [3]int64, _, cost int64) algo.LogState {
			return log.Summary(n[0], cost, n[1]*microsecond, n[2]*microsecond)
		})
	case algo.TokenBucket, algo.LeakyMeter, algo.LeakyBucket:
		l.bucket = algo.NewBucket(limit.Spec)
		l.n, l.per = l.bucket.Ticks()
		l.replay = replayOn(l.bucket, func(n [3]int64, now, _ int64) algo.BucketState { return l.bucket.Owing(now, n[0], n[1]) })
	}
	return l
}

func replayOn[S any](a algo.Algorithm[S], restore func(numbers [3]int64, now, cost int64) S) func(*store.Op, keyState, int64, bool) store.Result {
	return func(op *store.Op, found keyState, now int64, charge bool) store.Result {
		_, r := remote.Decide(a, restore(found.numbers, now, op.Cost), op, now, charge)
		return r
	}
}

// results takes the steps that the script took, and reports whether Go agrees with it.
func (r reply) results(ops []store.Op, limits []*scriptLimit, out []store.Result, mode store.Mode) bool {
	found, next := make([]keyState, 0, 4), 0
	for i := range ops {
		found, next = append(found, r.state(next)), next+1
		if out[i] = limits[i].replay(&ops[i], found[i], r.now, false); out[i].Allowed != found[i].allowed {
			return false
		}
		if penalty := ops[i].Limit.Rule.Penalty; penalty != nil {
			n := r.state(next).numbers
			strikes := algo.PenaltyState{Until: n[0]*microsecond + n[1], Strikes: n[2]}
			if next++; !out[i].Allowed && mode.Strikes() {
				strikes = penalty.Strike(strikes, r.now)
			}
			out[i].AddBlock(strikes.Wait(r.now))
		}
	}
	if mode.Charges() && store.Admitted(ops, out) {
		for i := range ops {
			if out[i].Allowed {
				out[i] = limits[i].replay(&ops[i], found[i], r.now, true)
			}
		}
	}
	return true
}

// noteOutcomes marks each Cancel that found a later charge behind its own, and each
// Debit that left no room.
func (b *backend) noteOutcomes(changes []store.Adjustment, r reply) (missed bool) {
	next := 0
	for i := range changes {
		a := &changes[i]
		if a.Kind == store.Cancel {
			found := b.scriptLimit(a.Limit).replay(&store.Op{Target: a.Target}, r.state(next), r.now, false)
			missed = missed || algo.Later(found.Now, found.Reset) > a.Receipt
		}
		if a.Kind == store.Debit {
			next++
			a.BlockedFor = b.scriptLimit(a.Limit).replay(a.NextUnit(), r.state(next), r.now, false).BlockedFor
		}
		if a.Kind != store.Reset {
			next++
		}
	}
	return missed
}
