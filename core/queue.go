package core

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/wait"
)

// maxQueuedBody is the most of its body that a waiting request holds in memory.
const maxQueuedBody = 64 << 10

// serverOf returns nil unless the request came through net/http.
func serverOf(ctx context.Context) *http.Server {
	server, _ := ctx.Value(http.ServerContextKey).(*http.Server)
	return server
}

// longestWait is how long the request may queue. net/http's WriteTimeout runs from
// the request's arrival, so half of it is kept for the handler. fasthttp's starts after the handler.
func (c *call) longestWait() time.Duration {
	ctx := c.callerContext()
	longest := min(c.guard.maxWait, wait.TimeLeft(ctx))
	if server := serverOf(ctx); server != nil && server.WriteTimeout > 0 {
		longest = min(longest, server.WriteTimeout/2)
	}
	return longest
}

// mayQueue keeps a request in one queue at most, even if LimitFor offers more:
// the second would pace its arrival, not its start.
func (c *call) mayQueue(r *rule) bool {
	if r.DryRun || r == c.guard.queue {
		return true
	}
	return c.guard.queue == nil && !slices.ContainsFunc(c.ops, func(op store.Op) bool { return op.MaxWait > 0 && !op.Optional })
}

// ask has the store answer the ops. A request first waits for any slots that it may queue for, unless it will not run.
func (c *call) ask(mode store.Mode) error {
	for i := range c.ops {
		if mode == store.Charge && c.planError.err == nil && wait.MayWaitForSlots(&c.ops[i]) {
			return c.takeSlots()
		}
	}
	return c.guard.store.Decide(c.storeContext(), c.ops, c.results, mode)
}

func (c *call) takeSlots() error {
	ctx := c.callerContext()
	return c.guard.queues.TakeSlots(ctx, &wait.SlotRequest{
		Ops: c.ops, Results: c.results,
		Ask: func(mode store.Mode) error { return c.guard.store.Decide(c.storeContext(), c.ops, c.results, mode) },
		Deadline: func() time.Time {
			deadline := time.Now().Add(c.longestWait())
			c.readBody(ctx)
			return deadline
		},
	})
}

// wait sleeps until an admitted request's turn, and takes the wait off each result's Reset.
// If the request's context ends first, it refunds the request.
func (c *call) wait() error {
	for i := range c.ops {
		queued := &c.results[i]
		if queued.Wait == 0 || !c.binds(i) || c.ops[i].Limit.QueuesForSlots() { // that wait is over
			continue
		}
		ctx := c.callerContext()
		took := int64(c.readBody(ctx))
		queued.Now, queued.Wait, queued.Reset = queued.Now+took, max(queued.Wait-took, 0), max(queued.Reset-took, 0)
		err := ctx.Err()
		if queued.Wait > 0 { // or else its turn came while the body was read
			err = c.guard.queues.AwaitTurn(ctx, &c.ops[i], queued)
		}
		if err != nil {
			queued.Charged = false // the queue has dealt with its place, or its turn has passed
			c.refund()
			return err
		}
		for j := range c.results {
			r := &c.results[j]
			r.Now, r.Reset = r.Now+queued.Wait, max(r.Reset-queued.Wait, 0)
		}
	}
	return nil
}

// readBody lets net/http notice a client that hangs up in a queue: it watches a connection
// only once the body has been read. The time that this takes counts towards the wait.
//
// A body of undeclared length is left alone. It may be a stream that awaits the
// handler's answer, and a read cannot be given up without losing the connection.
func (c *call) readBody(ctx context.Context) (took time.Duration) {
	if serverOf(ctx) == nil || c.req.Header("Content-Length") == "" {
		return 0
	}
	start := time.Now()
	_, _ = c.req.src.PeekBody(maxQueuedBody) // the handler meets any error in its own read
	return time.Since(start)
}
