package core

import (
	"errors"
	"time"

	"github.com/weir-go/weir/internal/store"
)

var (
	// ErrCostTooHigh says that a cost is more than the limit could ever admit
	// at once. Nothing was charged.
	ErrCostTooHigh = errors.New("weir: the cost is more than the limit can ever admit")
	// ErrQueueFull says that [Limiter.Wait] found no room in a [LeakyBucket]'s
	// queue. Nothing was charged.
	ErrQueueFull = errors.New("weir: the queue is full")

	errNegativeCost = errors.New("weir: the cost is negative")
)

// Decision is a limit's answer, and the key's standing after it.
type Decision struct {
	Allowed bool
	// Limit is the most that can be admitted at once: a window's n, a bucket's
	// burst or capacity, or a queue's length plus one.
	Limit int
	// Remaining is how many more units would be admitted now.
	Remaining int
	// RetryAfter is the shortest wait after which the same cost would be
	// admitted, if nothing else is charged. It is zero when Allowed.
	RetryAfter time.Duration
	// ResetAfter is the time until the key has its whole allowance back.
	ResetAfter time.Duration
	// Degraded says that the shared store was unavailable, and that its outage
	// policy made this decision.
	Degraded bool
}

func decisionOf(c *store.Claim) Decision {
	v := c.Verdict
	if v.Allowed {
		v.Wait = 0 // a queue's delay is no retry
	}
	return Decision{
		Allowed:    v.Allowed,
		Limit:      int(c.Meter.Capacity),
		Remaining:  int(v.Remaining),
		RetryAfter: time.Duration(v.Wait),
		ResetAfter: time.Duration(v.Reset),
		Degraded:   c.Decider != store.ByStore,
	}
}
