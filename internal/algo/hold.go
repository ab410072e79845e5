package algo

// Hold remembers what a key is known to be denied.
type Hold struct{}

// HoldState denies a cost of at least Cost, until an instant.
type HoldState struct{ Until, Cost int64 }

// Decide starts a hold on a charge, for as long as its Patience. Wait is what is
// left of a hold on the cost.
func (h Hold) Decide(s HoldState, now int64, ask Ask) (HoldState, Verdict) {
	if ask.Charge {
		s = HoldState{Later(now, ask.Patience), ask.Cost}
	}
	if ask.Cost < s.Cost {
		return s, Verdict{Allowed: true}
	}
	return s, Verdict{Allowed: true, Wait: h.Used(s, now)}
}

// Refund does nothing: a hold is not quota.
func (Hold) Refund(s HoldState, _, _, _ int64) HoldState { return s }

// Used is the time until the hold ends.
func (Hold) Used(s HoldState, now int64) int64 { return max(s.Until-now, 0) }
