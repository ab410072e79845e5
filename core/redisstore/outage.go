package redisstore

import (
	"context"
	"slices"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
)

// decideWithout applies the outage policy. Dry runs alone never fail a request.
func (l *ledger) decideWithout(ctx context.Context, parts []part, mode store.Mode, cause error) error {
	switch {
	case l.policy == LimitLocally:
		l.decideLocally(ctx, parts, mode)
	case l.policy == FailClosed && slices.ContainsFunc(parts, func(p part) bool { return !p.DryRun }):
		return cause
	default:
		for _, p := range parts {
			p.Record(algo.Verdict{Allowed: true, Remaining: p.Meter.Capacity}, l.Memory.Now(), false)
			p.Decider = store.ByNobody
		}
	}
	return nil
}

// decideLocally leaves a held key out of it, so that it is not charged.
func (l *ledger) decideLocally(ctx context.Context, parts []part, mode store.Mode) {
	var free []store.Claim
	for _, p := range parts {
		hold, now := p.twin.holds.Take(l.Memory.Hash(p.Key), algo.Ask{Cost: p.Cost})
		if p.Decider, p.Held = store.ByFallback, hold.Wait > 0; !p.Held {
			free = append(free, *p.Claim)
			continue
		}
		if p.Record(algo.Verdict{}.Blocked(hold.Wait), now, false); !p.DryRun {
			mode = min(mode, store.Refuse)
		}
	}
	if len(free) > 0 {
		_ = l.local.Decide(ctx, free, mode) // memory never fails
	}
	for _, p := range parts {
		if !p.Held {
			*p.Claim, free = free[0], free[1:]
		}
	}
}

// hold remembers for how long a key is blocked, in case an outage comes.
func (l *ledger) hold(p part, wait int64) {
	switch {
	case l.policy != LimitLocally || p.twin == unlimited:
	case wait > 0:
		p.twin.holds.Take(l.Memory.Hash(p.Key), algo.Ask{Cost: p.Verdict.Remaining + 1, Patience: wait, Charge: true})
	default:
		p.twin.holds.Forget(l.Memory.Hash(p.Key))
	}
}

func (l *ledger) amendLocally(ctx context.Context, p part) {
	_ = l.local.Amend(ctx, []store.Claim{*p.Claim}) // memory never fails
	if p.Amendment != store.Reset {
		return
	}
	for _, m := range p.Meter.Rule.Meters() {
		if m.Holds != nil {
			m.Holds().Forget(l.Memory.Hash(p.Key))
		}
	}
}
