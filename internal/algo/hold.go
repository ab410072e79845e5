package algo

// Hold remembers until when a key is known to be blocked. Its state is that instant.
type Hold struct{}

// Decide starts a hold of Cost nanoseconds on a charge. Wait is what is left of it.
func (h Hold) Decide(until, now int64, ask Ask) (int64, Verdict) {
	if ask.Charge {
		until = Later(now, ask.Cost)
	}
	return until, Verdict{Allowed: true, Wait: h.Used(until, now)}
}

// Refund does nothing: a hold is not quota.
func (Hold) Refund(until, _, _, _ int64) int64 { return until }

// Used is the time until the hold ends.
func (Hold) Used(until, now int64) int64 { return max(until-now, 0) }
