package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
)

func (l *ledger) Amend(ctx context.Context, claims []store.Claim) error {
	return l.amend(ctx, l.partsOf(claims))
}

// amend sends a refund to whoever was charged, and a reset to both places.
func (l *ledger) amend(ctx context.Context, parts []part) (err error) {
	for _, p := range parts {
		if p.Decider == store.ByFallback {
			l.amendLocally(ctx, p)
		}
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return p.Decider != store.ByStore && p.Amendment != store.Reset })
	ctx, cancel := l.withDeadline(ctx)
	defer cancel()
	for _, group := range l.groups(parts) {
		err = errors.Join(err, l.amendGroup(ctx, group))
	}
	return err
}

func (l *ledger) amendGroup(ctx context.Context, group []part) error {
	r := request{slot: group[0].slot}
	for _, p := range group {
		if p.Amendment != store.Reset {
			r.refund(p, p.Amendment)
			continue
		}
		keys, err := l.keysOf(p)
		if err != nil {
			return err
		}
		r.forget(keys...)
	}
	if _, err := l.ask(ctx, &r); err != nil {
		return err
	}
	for _, p := range group {
		if l.hold(p, 0); p.Amendment == store.Reset {
			l.amendLocally(ctx, p)
		}
	}
	return nil
}

// keysOf names all the state that a rule has for a key.
func (l *ledger) keysOf(p part) ([]string, error) {
	keys := []string{p.state}
	if p.Meter.Rule.Penalty != nil {
		keys = append(keys, p.stem+strikesSuffix)
	}
	if !p.Meter.Rule.Tiered {
		return keys, nil
	}
	tiers, err := l.tiersOf(p.stem)
	for _, spec := range tiers {
		keys = append(keys, p.stem+suffixOf(spec))
	}
	return append(keys, p.stem+tiersSuffix), err
}

func (l *ledger) Tiers(c *store.Claim) []algo.Spec {
	tiers, _ := l.tiersOf(l.namesOf(c, "").stem) // the lookup that follows meets any outage
	return tiers
}

// tiersOf returns the limits that any instance has charged a key under.
func (l *ledger) tiersOf(stem string) (tiers []algo.Spec, _ error) {
	texts, err := within(l.servers, func(ctx context.Context) ([]string, error) {
		return l.servers.client.SMembers(ctx, stem+tiersSuffix).Result()
	})
	if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil, unavailable(err)
	}
	for _, text := range texts {
		if spec, err := limits.Parse(text); err == nil && spec.Kind != algo.Unlimited {
			tiers = append(tiers, spec)
		}
	}
	return tiers, nil
}
