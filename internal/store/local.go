package store

import (
	"context"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
)

// Local is the ledger in this process's memory. It never fails.
type Local struct{ Memory *memory.Memory }

// Tiers is always empty: a rule knows every limit that it has applied here.
func (Local) Tiers(*Claim) []algo.Spec { return nil }

// Degraded is always false.
func (Local) Degraded() bool { return false }

// Decide holds every claim's lock while it decides. Each rule has tables of its
// own and all requests lock them in rule order, so none can deadlock.
func (l Local) Decide(_ context.Context, claims []Claim, mode Mode) error {
	if c := &claims[0]; len(claims) == 1 && c.Meter.Rule.strikes == nil {
		v, now := c.Meter.Local.Take(l.Memory.Hash(c.Key), c.Ask(mode == Charge))
		c.Record(v, now, mode == Charge)
		return nil
	}
	l.lock(claims)
	now := l.Memory.Now()
	for i := range claims {
		judge(&claims[i], now, mode)
	}
	if mode == Charge && Admitted(claims) {
		for i := range claims {
			if c := &claims[i]; c.Verdict.Allowed {
				c.Record(c.Meter.Local.Decide(c.hash, now, c.Ask(true)), now, true)
			}
		}
	}
	unlock(claims)
	l.Memory.Tidy(now)
	return nil
}

// judge answers a claim without charging it.
func judge(c *Claim, now int64, mode Mode) {
	v := c.Meter.Local.Decide(c.hash, now, c.Ask(false))
	if strikes := c.Meter.Rule.strikes; strikes != nil {
		v = v.Blocked(strikes.Decide(c.hash, now, Strike(v, mode)).Wait)
	}
	c.Record(v, now, false)
}

// Strike is what to ask of a rule's penalty, given its limit's verdict.
func Strike(limit algo.Verdict, mode Mode) algo.Ask {
	return algo.Ask{Cost: 1, Charge: !limit.Allowed && mode != Peek}
}

func (l Local) lock(claims []Claim) {
	for i := range claims {
		c := &claims[i]
		c.hash = l.Memory.Hash(c.Key)
		c.Meter.Local.Lock(c.hash)
		if strikes := c.Meter.Rule.strikes; strikes != nil {
			strikes.Lock(c.hash)
		}
	}
}

func unlock(claims []Claim) {
	for i := range claims {
		c := &claims[i]
		c.Meter.Local.Unlock(c.hash)
		if strikes := c.Meter.Rule.strikes; strikes != nil {
			strikes.Unlock(c.hash)
		}
	}
}

// Amend applies each claim's amendment.
func (l Local) Amend(_ context.Context, claims []Claim) error {
	for i := range claims {
		c := &claims[i]
		hash := l.Memory.Hash(c.Key)
		if c.Amendment == Reset {
			c.Meter.Rule.forget(hash)
		} else {
			c.Meter.Local.Refund(hash, c.Cost, c.Receipt, c.Amendment == Leave)
		}
	}
	return nil
}

func (r *Rule) forget(hash uint64) {
	for _, m := range r.Meters() {
		if m.Local != nil {
			m.Local.Forget(hash)
		}
	}
	if r.strikes != nil {
		r.strikes.Forget(hash)
	}
}
