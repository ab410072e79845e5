package core

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

var errDeadline = fmt.Errorf("weir: the wait would pass the deadline: %w", context.DeadlineExceeded)

// Limiter applies one [Limit] to each key. For one shared limit, use the key "".
// It is safe for concurrent use, starts no goroutine and needs no closing.
type Limiter struct {
	engine
	limit Limit
	meter *store.Meter
	// direct says that Allow can go straight to the table in memory.
	direct bool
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
	if !l.direct {
		return l.decideNow(ctx, key, 1, store.Charge)
	}
	// A Decision is too large to stay in registers, and each function that it
	// passed through would add a sixth to this call. With no patience, Wait is RetryAfter.
	v, _ := l.meter.Local.Take(l.memory.HashString(key), algo.Ask{Cost: 1, Charge: true})
	return Decision{v.Allowed, int(l.meter.Capacity), int(v.Remaining), time.Duration(v.Wait), time.Duration(v.Reset), false}, nil
}

// AllowN charges key a cost of n if the limit admits it now. It never asks its
// caller to wait: a [LeakyBucket] admits only what can start at once.
//
// A denial is not an error. A negative cost is, and so is [ErrCostTooHigh].
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Decision, error) {
	if m := l.meter; l.direct && uint64(n) <= uint64(m.Capacity) {
		v, _ := m.Local.Take(l.memory.HashString(key), algo.Ask{Cost: int64(n), Charge: true})
		return Decision{v.Allowed, int(m.Capacity), int(v.Remaining), time.Duration(v.Wait), time.Duration(v.Reset), false}, nil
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
	if l.limit.unlimited() {
		return nil
	}
	return l.ledger.Amend(ctx, []store.Claim{{Meter: l.meter, Key: []byte(key), Amendment: store.Reset}})
}

// Wait is WaitN with a cost of one.
func (l *Limiter) Wait(ctx context.Context, key string) error { return l.WaitN(ctx, key, 1) }

// WaitN blocks until key is admitted a cost of n. Buckets serve their waiters
// in order; under a window, waiters compete when there is room again.
//
// It fails at once, charging nothing, with [ErrQueueFull], [ErrCostTooHigh], or
// an error that wraps context.DeadlineExceeded if ctx's deadline cannot be met.
// If ctx ends during the wait, the place is given back unless somebody is behind it.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		left := patience(ctx)
		c, err := l.decide(ctx, key, n, left, store.Charge)
		switch {
		case err != nil:
			return err
		case c.Verdict.Allowed:
			return l.awaitTurn(ctx, c)
		case l.limit.queues() && !c.Held && queueFull(c):
			return ErrQueueFull
		case l.limit.spec.Kind.IsBucket() && !c.Held, time.Duration(c.Verdict.Wait) > left:
			return errDeadline
		}
		if err := sleep(ctx, time.Duration(c.Verdict.Wait)); err != nil {
			return err
		}
	}
}

// queueFull tells the two reasons for a queue's denial apart: the queue is what
// binds if it would have turned the caller away at a shorter wait than patience.
func queueFull(c *store.Claim) bool { return c.Verdict.Reset-c.Verdict.Wait < c.Patience }

func (l *Limiter) decideNow(ctx context.Context, key string, n int, mode store.Mode) (Decision, error) {
	c, err := l.decide(ctx, key, n, 0, mode)
	if err != nil {
		return Decision{}, err
	}
	return decisionOf(c), nil
}

func (l *Limiter) decide(ctx context.Context, key string, n int, patience time.Duration, mode store.Mode) (*store.Claim, error) {
	if err := checkCost(n, l.meter); err != nil {
		return nil, err
	}
	claims := []store.Claim{{Meter: l.meter, Key: []byte(key), Cost: int64(n), Patience: int64(patience)}}
	if l.limit.unlimited() {
		claims[0].Verdict = algo.Verdict{Allowed: true, Remaining: l.meter.Capacity}
		return &claims[0], nil
	}
	return &claims[0], l.ledger.Decide(ctx, claims, mode)
}

func checkCost(cost int, m *store.Meter) error {
	switch {
	case cost < 0:
		return errNegativeCost
	case int64(cost) > m.Capacity:
		return ErrCostTooHigh
	default:
		return nil
	}
}
