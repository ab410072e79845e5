package core

import (
	"context"
	"net/http"
	"time"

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
