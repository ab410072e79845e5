package algo

// Counter is the sliding counter. It admits a cost when
//
//	previous × (window − elapsed) / window + current + cost ≤ n
type Counter struct {
	n      int64
	window divisor
}

// CounterState is the count in the window that ends at End, and in the one before.
type CounterState struct {
	End               int64
	Previous, Current int32
}

// NewCounter returns the sliding counter that spec describes.
func NewCounter(spec Spec) *Counter { return &Counter{spec.N, newDivisor(spec.Per)} }

// Decide applies the formula.
func (c *Counter) Decide(s CounterState, now int64, req Request) (CounterState, Verdict) {
	s = c.roll(s, now)
	used := c.weigh(s, now)
	v := Verdict{Allowed: req.Cost == 0 || used+req.Cost <= c.n}
	if !v.Allowed {
		v.Wait = c.admitsAt(s, req.Cost) - now
	} else if req.Charge {
		s.Current += int32(req.Cost)
		used += req.Cost
	}
	v.Remaining = c.n - used
	if s.Current > 0 {
		v.Reset = s.End + c.span() - now
	} else if s.Previous > 0 {
		v.Reset = s.End - now
	}
	return s, v
}

// roll moves the state on to the window that holds now, and never back.
func (c *Counter) roll(s CounterState, now int64) CounterState {
	switch {
	case s.Previous == 0 && s.Current == 0, now >= s.End+c.span():
		return CounterState{End: windowEnd(now, c.span())}
	case now >= s.End:
		return CounterState{End: s.End + c.span(), Previous: s.Current}
	default:
		return s
	}
}

// weigh is the formula's left side without the cost. Rounding it up changes no
// decision, because it is compared with whole numbers.
func (c *Counter) weigh(s CounterState, now int64) int64 {
	overlap := min(s.End-now, c.span())
	return c.window.ceil(mul(uint64(s.Previous), uint64(overlap))) + int64(s.Current)
}

// admitsAt solves the formula for the first instant at which a denied cost fits.
func (c *Counter) admitsAt(s CounterState, cost int64) int64 {
	if int64(s.Current)+cost > c.n {
		s = c.roll(s, s.End)
	}
	room := c.n - int64(s.Current) - cost
	return s.End - quotient(mul(uint64(room), c.window.value), uint64(s.Previous))
}

// Debit adds to the current window's count.
func (c *Counter) Debit(s CounterState, now int64, req Request) CounterState {
	s = c.roll(s, now)
	s.Current = int32(addUpTo(int64(s.Current), req.Cost, maxCount))
	return s
}

// Refund gives a charge back to its own window, whether current or previous.
func (c *Counter) Refund(s CounterState, _, cost, receipt int64) CounterState {
	switch receipt {
	case s.End + c.span():
		s.Current = int32(refunded(int64(s.Current), cost, c.n, maxCount))
	case s.End:
		s.Previous = int32(refunded(int64(s.Previous), cost, c.n, maxCount))
	}
	return s
}

// Used is the weighted count.
func (c *Counter) Used(s CounterState, now int64) int64 { return c.weigh(c.roll(s, now), now) }

// Restore reads the window's end, the count before it, and its own.
func (*Counter) Restore(n []int64) CounterState { return CounterState{n[0], int32(n[1]), int32(n[2])} }

func (s CounterState) numbers(int64) []int64 {
	return []int64{s.End, int64(s.Previous), int64(s.Current)}
}

func (c *Counter) span() int64 { return int64(c.window.value) }
