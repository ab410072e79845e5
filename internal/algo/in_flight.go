package algo

// Slots implements InFlight. Its state is the number of units held, which only
// a refund lowers.
type Slots struct{ n, guess int64 }

// NewSlots returns the arithmetic of an InFlight limit.
func NewSlots(s Spec) *Slots { return &Slots{n: s.N, guess: s.Per} }

// Decide cannot know when a slot will be free, so its Wait and Reset are a guess.
func (s *Slots) Decide(held, _ int64, req Request) (int64, Verdict) {
	v := Verdict{Allowed: req.Cost <= max(s.n-held, 0)}
	if !v.Allowed {
		v.Wait = s.guess
	} else if req.Charge {
		held += req.Cost
	}
	v.Remaining = s.n - held
	if held > 0 {
		v.Reset = s.guess
	}
	return held, v
}

// Debit takes slots that a server has granted, whatever is left here.
func (*Slots) Debit(held, _ int64, req Request) int64 { return held + req.Cost }

// Refund releases slots.
func (*Slots) Refund(held, _, cost, _ int64) int64 { return max(held-cost, 0) }

// Used is the number of units held.
func (*Slots) Used(held, _ int64) int64 { return held }

// Restore reads the number of units held.
func (*Slots) Restore(n []int64) int64 { return n[0] }
