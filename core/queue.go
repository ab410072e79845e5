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
	ctx := c.req.Context()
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

// readBodyIfQueued lets net/http notice a client that hangs up in a queue: it
// watches a connection only once the body has been read. The time that
// this takes counts towards the wait.
//
// A body of undeclared length is left alone. It may be a stream that awaits the
// handler's answer, and a read cannot be given up without losing the connection.
func (c *call) readBodyIfQueued() error {
	for i := range c.ops {
		r := &c.results[i]
		if r.Wait == 0 || !c.binds(i) {
			continue
		}
		ctx := c.req.Context()
		if serverOf(ctx) == nil || c.req.Header("Content-Length") == "" {
			return nil
		}
		start := time.Now()
		_, _ = c.req.src.PeekBody(maxQueuedBody) // the handler meets any error in its own read
		took := int64(time.Since(start))
		r.Now, r.Wait, r.Reset = r.Now+took, max(r.Wait-took, 0), max(r.Reset-took, 0)
		if err := ctx.Err(); err != nil && r.Wait == 0 { // no wait is left to notice it
			r.Charged = false // its turn has passed
			c.refund(ctx)
			return err
		}
	}
	return nil
}

// wait sleeps until an admitted request's turn, and takes the wait off each result's Reset.
func (c *call) wait() error {
	for i := range c.ops {
		if queued := &c.results[i]; queued.Wait > 0 && c.binds(i) {
			ctx := c.req.Context()
			if err := c.guard.queues.AwaitTurn(ctx, &c.ops[i], queued); err != nil {
				queued.Charged = false // the queue has dealt with its place
				c.refund(ctx)
				return err
			}
			for j := range c.results {
				r := &c.results[j]
				r.Now, r.Reset = r.Now+queued.Wait, max(r.Reset-queued.Wait, 0)
			}
		}
	}
	return nil
}
