package core

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weir-go/weir/internal/store"
)

var errDeadline = fmt.Errorf("weir: the wait would pass the deadline: %w", context.DeadlineExceeded)

// Wait is WaitN with a cost of one.
func (l *Limiter) Wait(ctx context.Context, key string) error { return l.WaitN(ctx, key, 1) }

// WaitN blocks until key is admitted a cost of n. Buckets serve their waiters
// in order; under a window, waiters compete when there is room again.
//
// It fails at once, charging nothing, with [ErrQueueFull], [ErrCostTooHigh], or
// an error that wraps context.DeadlineExceeded if ctx's deadline cannot be met.
// If ctx ends during the wait, the place is given back unless somebody is behind it.
func (l *Limiter) WaitN(ctx context.Context, key string, n int) error {
	c, waited, err := l.wait(ctx, key, n)
	l.report(key, c, waited, err)
	return err
}

// wait also returns the last decision, if there was one, and how long it slept.
func (l *Limiter) wait(ctx context.Context, key string, n int) (c *store.Claim, waited time.Duration, err error) {
	for err = ctx.Err(); err == nil; {
		left := patience(ctx)
		if c, err = l.decide(ctx, l.meter, key, int64(n), left, store.Charge); err != nil {
			break
		}
		wait := time.Duration(c.Verdict.Wait)
		switch {
		case c.Verdict.Allowed:
			return c, waited + wait, l.awaitTurn(ctx, c)
		case l.limit.queues() && !c.Held && queueFull(c):
			err = ErrQueueFull
		case l.limit.spec.Kind.IsBucket() && !c.Held, wait > left:
			err = errDeadline
		default:
			waited, err = waited+wait, sleep(ctx, wait)
		}
	}
	return c, waited, err
}

// queueFull tells the two reasons for a queue's denial apart: the queue is what
// binds if it would have turned the caller away at a shorter wait than patience.
func queueFull(c *store.Claim) bool { return c.Verdict.Reset-c.Verdict.Wait < c.Patience }

// patience is how long ctx lets its caller wait.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline), 0)
	}
	return math.MaxInt64
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitTurn sleeps until an admitted claim may start. A caller who leaves gives
// the place back if nobody is behind it.
func (e *engine) awaitTurn(ctx context.Context, c *store.Claim) error {
	if c.Verdict.Wait == 0 {
		return nil
	}
	err := sleep(ctx, time.Duration(c.Verdict.Wait))
	if err != nil {
		leaving := *c
		leaving.Amendment = store.Leave
		// A place that cannot be given back only stays unused.
		_ = e.ledger.Amend(context.WithoutCancel(ctx), []store.Claim{leaving})
	}
	return err
}
