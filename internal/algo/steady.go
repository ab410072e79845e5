package algo

import "math"

// Steady is a bucket for a clock that can step back, which would otherwise add to every key's debt.
// A key's time stands still at its last change until the clock has caught up.
type Steady[S any] struct{ Bucket Algorithm[S] }

// SteadyState is a bucket's state, and when it last changed.
type SteadyState[S any] struct {
	state S
	// stamp counts from the earliest instant, so that the zero state is never ahead of the clock.
	stamp int64
}

func stamped[S any](state S, at int64) SteadyState[S] {
	return SteadyState[S]{state, at ^ math.MinInt64}
}

// read returns the bucket's state and the key's time. A key that owes nothing is a fresh one.
func (b Steady[S]) read(s SteadyState[S], now int64) (state S, at int64) {
	switch changed := s.stamp ^ math.MinInt64; {
	case changed <= now:
		return s.state, now
	case b.Bucket.Used(s.state, changed) > 0:
		return s.state, changed
	default:
		return state, now
	}
}

// Decide adds the time that the clock needs to catch up to a denial's Wait, and to Reset.
func (b Steady[S]) Decide(s SteadyState[S], now int64, req Request) (SteadyState[S], Verdict) {
	state, at := b.read(s, now)
	state, v := b.Bucket.Decide(state, at, req)
	if !v.Allowed {
		v.Wait = Later(v.Wait, at-now)
	} else if req.Charge && req.Cost > 0 {
		s = stamped(state, at)
	}
	v.Reset = Later(v.Reset, at-now)
	return s, v
}

// Debit raises the debt at the key's time.
func (b Steady[S]) Debit(s SteadyState[S], now int64, req Request) SteadyState[S] {
	state, at := b.read(s, now)
	return stamped(b.Bucket.Debit(state, at, req), at)
}

// Refund gives back what has not drained by the key's time.
func (b Steady[S]) Refund(s SteadyState[S], now, cost, receipt int64) SteadyState[S] {
	state, at := b.read(s, now)
	return stamped(b.Bucket.Refund(state, at, cost, receipt), at)
}

// Used is the time until the key owes nothing.
func (b Steady[S]) Used(s SteadyState[S], now int64) int64 {
	state, at := b.read(s, now)
	return Later(b.Bucket.Used(state, at), at-now)
}

// Restore takes the numbers' instant for the last change.
func (b Steady[S]) Restore(n []int64) SteadyState[S] { return stamped(b.Bucket.Restore(n), n[0]) }
