package redisstore

import (
	"context"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
)

func (b *backend) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, _ error) {
	return b.tiersOf(ctx, t.Limit.Rule, b.namesOf(t))
}

// tiersOf reads what lua/tiers.lua wrote: the limits that any instance has charged a key under, and the last of them.
func (b *backend) tiersOf(ctx context.Context, rule *store.Rule, n names) (all []algo.Spec, last algo.Spec, _ error) {
	var texts []string
	var lastText string
	err := b.servers.read(ctx, n.slot, func(ctx context.Context) error {
		pipe := b.servers.client.Pipeline()
		members, value := pipe.SMembers(ctx, n.rulePrefix+tiersSuffix), pipe.Get(ctx, n.rulePrefix+lastSuffix)
		_, err := pipe.Exec(ctx)
		texts, lastText = members.Val(), value.Val()
		return err
	})
	if err != nil {
		return nil, last, err
	}
	for _, text := range texts {
		if spec, err := limits.Parse(text); err == nil && !spec.Stateless() {
			all = append(all, spec)
		}
	}
	const headerSize = 1 + 8
	if len(lastText) == headerSize {
		last = rule.Default.Spec
	} else if len(lastText) > headerSize {
		last, _ = limits.Parse(lastText[headerSize:]) // damage reads as no record
	}
	if last.Kind == 0 || last.Stateless() {
		return all, algo.Spec{}, nil
	}
	return append(all, last), last, nil
}
