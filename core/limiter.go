package core

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

// Limiter applies one [Limit] to each key. For one shared limit, use the key "".
// It is safe for concurrent use, starts no goroutine and needs no closing.
type Limiter struct {
	engine
	limit Limit
	meter *store.Meter
	// direct says that Allow can go straight to the table in memory.
	direct bool
	// gates is nil until a [Pacer] needs it.
	gates atomic.Pointer[gates]
}

// NewLimiter returns a limiter. It panics if the limit or an option is wrong.
func NewLimiter(limit Limit, opts ...Option) *Limiter {
	var faults problems.List
	if limit == (Limit{}) {
		faults.Addf("the limit is the zero Limit")
	}
	s := configure(limiters, opts, &faults)
	faults.Check("core.NewLimiter")

	l := &Limiter{limit: limit, direct: s.store == nil && !limit.unlimited()}
	l.start(s)
	l.meter = store.NewRule(l.memory, defaultRule, limit.spec, nil).Own
	return l
}

// Allow is AllowN with a cost of one.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	if !l.direct || l.observed() {
		return l.decideNow(ctx, key, 1, store.Charge)
	}
	// A Decision is too large to stay in registers, and each function that it
	// passed through would add a sixth to this call. With no patience, Wait is RetryAfter.
	v, _ := l.meter.Local.Take(l.memory.HashString(key), algo.Ask{Cost: 1, Charge: true})
	return Decision{
		Allowed: v.Allowed, Limit: int(l.meter.Capacity), Remaining: int(v.Remaining),
		RetryAfter: time.Duration(v.Wait), ResetAfter: time.Duration(v.Reset),
	}, nil
}

// AllowN charges key a cost of n if the limit admits it now. It never asks its
// caller to wait: a [LeakyBucket] admits only what can start at once.
//
// A denial is not an error. A negative cost is, and so is [ErrCostTooHigh].
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Decision, error) {
	if m := l.meter; l.direct && !l.observed() && uint64(n) <= uint64(m.Capacity) {
		v, _ := m.Local.Take(l.memory.HashString(key), algo.Ask{Cost: int64(n), Charge: true})
		return Decision{
			Allowed: v.Allowed, Limit: int(m.Capacity), Remaining: int(v.Remaining),
			RetryAfter: time.Duration(v.Wait), ResetAfter: time.Duration(v.Reset),
		}, nil
	}
	return l.decideNow(ctx, key, n, store.Charge)
}

// Peek returns key's standing and charges nothing. Allowed and RetryAfter are
// for a cost of one.
func (l *Limiter) Peek(ctx context.Context, key string) (Decision, error) {
	return l.decideNow(ctx, key, 1, store.Peek)
}

// Reset gives key its whole allowance back. It fails with [ErrUnavailable] while
// a shared store is out.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	meters := []*store.Meter{l.meter}
	if g := l.gates.Load(); g != nil {
		meters = append(meters, g.pause, g.held)
	}
	claims := make([]store.Claim, len(meters))
	for i, m := range meters {
		claims[i] = store.Claim{Meter: m, Key: []byte(key), Amendment: store.Reset}
	}
	return l.ledger.Amend(ctx, claims)
}

func (l *Limiter) decideNow(ctx context.Context, key string, n int, mode store.Mode) (Decision, error) {
	c, err := l.decide(ctx, l.meter, key, int64(n), 0, mode)
	if mode == store.Charge {
		l.report(key, c, 0, err)
	}
	if err != nil {
		return Decision{}, err
	}
	return decisionOf(c), nil
}

func (l *Limiter) decide(ctx context.Context, m *store.Meter, key string, cost int64, patience time.Duration, mode store.Mode) (*store.Claim, error) {
	if err := checkCost(cost, m); err != nil {
		return nil, err
	}
	claims := []store.Claim{{Meter: m, Key: []byte(key), Cost: cost, Patience: int64(patience)}}
	if m.Local == nil {
		claims[0].Verdict = algo.Verdict{Allowed: true, Remaining: m.Capacity}
	} else if err := l.ledger.Decide(ctx, claims, mode); err != nil {
		return nil, err
	}
	return &claims[0], nil
}

func checkCost(cost int64, m *store.Meter) error {
	switch {
	case cost < 0:
		return errNegativeCost
	case cost > m.Capacity:
		return ErrCostTooHigh
	default:
		return nil
	}
}
