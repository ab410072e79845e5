package redisstore

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

func (b *backend) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, _ error) {
	return b.tiersOf(ctx, t.Limit.Rule, b.namesOf(t, "").rulePrefix)
}

// tierTexts is what lua/tiers.lua wrote beside a key.
type tierTexts struct {
	all  []string
	last string
}

// tiersOf returns the limits that any instance has charged a key under, and the last of them.
func (b *backend) tiersOf(ctx context.Context, rule *store.Rule, rulePrefix string) (all []algo.Spec, last algo.Spec, _ error) {
	texts, err := within(ctx, b.servers, func(ctx context.Context) (texts tierTexts, err error) {
		if texts.all, err = b.servers.client.SMembers(ctx, rulePrefix+tiersSuffix).Result(); !failed(err) {
			texts.last, err = b.servers.client.Get(ctx, rulePrefix+lastSuffix).Result()
		}
		return texts, err
	})
	if failed(err) {
		return nil, last, remote.Unavailable(err)
	}
	for _, text := range texts.all {
		if spec, err := limits.Parse(text); err == nil && !spec.Stateless() {
			all = append(all, spec)
		}
	}
	const headerSize = 1 + 8
	if len(texts.last) == headerSize {
		last = rule.Default.Spec
	} else if len(texts.last) > headerSize {
		last, _ = limits.Parse(texts.last[headerSize:]) // damage reads as no record
	}
	if last.Kind == 0 || last.Stateless() {
		return all, algo.Spec{}, nil
	}
	return append(all, last), last, nil
}

// failed reports whether an error is the server's, and not a missing or damaged key.
func failed(err error) bool {
	return err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "WRONGTYPE")
}
