package algo

// maxStrikes is more doublings than any block can take.
const maxStrikes = 63

// Penalty blocks a key for First at its first strike, and for twice as long at
// each repeat, up to Max. Strikes are forgotten Forgive after a block ends.
type Penalty struct{ First, Max, Forgive int64 }

// PenaltyState is a key's strikes and the end of its latest block.
type PenaltyState struct{ Until, Strikes int64 }

// Decide denies while a block lasts. Outside one, a charge is a strike, and
// Wait is the length of the block that it starts.
func (p *Penalty) Decide(s PenaltyState, now int64, ask Ask) (PenaltyState, Verdict) {
	if p.Used(s, now) == 0 {
		s = PenaltyState{Until: now}
	}
	v := Verdict{Allowed: now >= s.Until}
	if v.Allowed && ask.Charge {
		block := p.Max
		if p.First <= p.Max>>s.Strikes {
			block = p.First << s.Strikes
		}
		s = PenaltyState{Until: now + block, Strikes: min(s.Strikes+1, maxStrikes)}
	}
	v.Wait = max(s.Until-now, 0)
	v.Reset = p.Used(s, now)
	return s, v
}

// Refund does nothing: a strike is not quota.
func (p *Penalty) Refund(s PenaltyState, _, _, _ int64) PenaltyState { return s }

// Used is the time until the key is forgiven.
func (p *Penalty) Used(s PenaltyState, now int64) int64 {
	if s.Strikes == 0 {
		return 0
	}
	return max(s.Until+p.Forgive-now, 0)
}

// Blocked overlays a limit's verdict with a block that has wait left to run.
func (v Verdict) Blocked(wait int64) Verdict {
	if wait == 0 {
		return v
	}
	if !v.Allowed {
		wait = max(wait, v.Wait)
	}
	return Verdict{Wait: wait, Reset: max(v.Reset, wait)}
}
