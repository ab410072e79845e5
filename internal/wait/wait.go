// Package wait makes callers wait until a limit admits them.
//
// A bucket can promise a later turn, so its callers are charged at once and sleep in
// [Queues]. A window cannot, so its callers take turns to ask again. A [Gate] does
// whichever its limit needs, and [Pauses] can hold callers in front of one. Slots cannot
// promise a turn either, so a [SlotRequest] waits as a window's callers do.
package wait

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

// The errors of a caller that is not admitted, and is charged nothing.
var (
	ErrQueueFull = errors.New("weir: the queue is full")
	ErrDeadline  = fmt.Errorf("weir: the wait would pass the deadline: %w", context.DeadlineExceeded)
)

// Gate is where callers wait under one limit. It is safe for concurrent use.
type Gate struct {
	*Queues
	Limit  *store.Limit
	Memory *memory.Memory
	// Decide answers op for key. It fails on a cost that the op's limit can never admit.
	Decide func(ctx context.Context, key string, op store.Op, mode store.Mode) (store.Result, error)

	lists lists
}

// Wait blocks until key is admitted a cost. It returns the last result, if there was one, and how long it slept.
func (g *Gate) Wait(ctx context.Context, key string, cost int64) (r store.Result, waited time.Duration, err error) {
	limit := g.Limit
	if err := ctx.Err(); err != nil {
		return r, 0, err
	}
	if !limit.Kind.IsBucket() && !limit.Unlimited() && cost > 0 && cost <= limit.Capacity {
		return g.waitForWindow(ctx, key, cost)
	}
	op := newOp(limit, key, cost, TimeLeft(ctx))
	r, err = g.Decide(ctx, key, op, store.Charge)
	switch {
	case err != nil:
		return r, 0, err
	case r.Allowed:
		err = g.AwaitTurn(ctx, &op, &r)
		return r, time.Duration(r.Wait), err
	case limit.Queues() && r.Reset-r.Wait < op.MaxWait: // the queue's length denied it, not the deadline
		return r, 0, ErrQueueFull
	default:
		return r, 0, ErrDeadline
	}
}

// Wake makes those who wait on a window's key ask again now, as they should after a reset.
func (g *Gate) Wake(key string) { g.lists.wake(key) }

func (g *Gate) charge(ctx context.Context, key string, cost int64) (store.Result, error) {
	return g.Decide(ctx, key, store.Op{Target: store.Target{Limit: g.Limit}, Cost: cost}, store.Charge)
}

// refund gives back some of what r has charged. Its caller has left, so an error goes only to the store's observers.
func (g *Gate) refund(key string, units int64, r *store.Result) {
	if units > 0 && r.Charged {
		op := newOp(g.Limit, key, units, 0)
		_, _ = g.Store.Adjust(context.Background(), []store.Adjustment{op.Undo(r)})
	}
}

func newOp(limit *store.Limit, key string, cost int64, maxWait time.Duration) store.Op {
	return store.Op{Target: store.Target{Limit: limit, Key: []byte(key)}, Cost: cost, MaxWait: int64(maxWait)}
}

// TimeLeft is how long ctx lets its caller wait.
func TimeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Until(deadline), 0)
	}
	return math.MaxInt64
}
