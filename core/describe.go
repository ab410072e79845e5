package core

import (
	"context"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/store"
)

// allow describes result i of an admitted request, and returns the handler's context or nil.
func (c *call) allow(i int, response headers.Response) context.Context {
	described := i
	if c.results[i].Remaining == 0 && len(c.ops) > 1 {
		described = c.longestUsedUp(i)
	}
	c.tellQuota(described, response)
	if !c.guard.inContext {
		return nil
	}
	return withDecision(c.req.Context(), decisionOf(c.limits[i].Limit, &c.results[i]))
}

// tellQuota writes what is left under result i, if that is known.
func (c *call) tellQuota(i int, response headers.Response) {
	if format, r := c.guard.format, &c.results[i]; format != 0 && r.DecidedBy != store.FailedOpen {
		c.describe(i, time.Duration(r.Reset), c.horizon(i))
		format.Allow(response, &c.quota, &c.scratch)
	}
}

func (c *call) describe(i int, reset, horizon time.Duration) {
	limit, r, q := c.limits[i], &c.results[i], &c.quota
	q.Policy, q.Limit, q.Remaining = limit.policy, int(limit.Capacity), int(r.Remaining)
	q.Reset, q.Horizon, q.UnixNano = reset, horizon, c.guard.memory.Wall(r.Now)
	if c.guard.format.ListsEveryRule() {
		c.listEveryRule()
	}
}

// listEveryRule gives the quota an item for each live rule whose count is known.
func (c *call) listEveryRule() {
	items := c.quota.Items[:0]
	for i, limit := range c.limits {
		r := &c.results[i]
		if limit.policy == nil || r.DecidedBy == store.FailedOpen {
			continue
		}
		item := fields.Item{Policy: limit.policy, Remaining: r.Remaining, Horizon: c.horizon(i)}
		if !r.Allowed {
			item.Horizon = time.Duration(max(r.Wait, 1))
		}
		items = append(items, item)
	}
	c.quota.Items = items
}

// horizon is the time that what is left under result i must last: the t of the RateLimit
// field. For most limits that is the time until the whole allowance is back. A sliding
// window puts that off with each request, so a client that went by it would get half the rate.
func (c *call) horizon(i int) time.Duration {
	limit, r := c.limits[i], &c.results[i]
	if limit.interval == 0 {
		return time.Duration(r.Reset)
	}
	cost := max(c.ops[i].Cost, 1) // runSimple sets none
	if r.Remaining < cost {
		return time.Duration(min(c.repeatAfter(i, cost), r.Reset))
	}
	// Rounding down keeps the pace that a client works out from falling below the rate.
	const second = int64(time.Second)
	lasts := max(r.Remaining*limit.interval/second, 1) * second
	if r.Remaining+cost == limit.Capacity { // with nothing older to leave the window, it is known when a unit is back
		if limit.Kind != algo.SlidingCounter {
			return time.Duration(r.Reset)
		}
		lasts = max(lasts, r.Reset-limit.Per+limit.interval+1)
	}
	return time.Duration(min(lasts, r.Reset))
}

// repeatAfter is the wait until a cost that no longer fits under op i will fit again, or longer.
// Memory is asked a second time, since a larger verdict would slow every request.
func (c *call) repeatAfter(i int, cost int64) int64 {
	switch r := &c.results[i]; {
	case !r.Allowed:
		return r.Wait
	case !c.guard.shared:
		probe := &c.probe[0]
		probe.Limit, probe.Key, probe.Cost = c.limits[i].Limit, c.ops[i].Key, cost
		_ = c.guard.store.Decide(context.Background(), c.probe[:], c.probed[:], store.Peek) // memory never fails
		return max(c.probed[0].Wait, 1)
	case r.RepeatAfter > 0:
		return r.RepeatAfter
	default:
		return r.Reset
	}
}

// longestUsedUp indexes the result that a client must wait longest for, of those that
// have nothing left. The search starts from longest, which must be one of them.
func (c *call) longestUsedUp(longest int) int {
	for i := range c.ops {
		r := &c.results[i]
		if i != longest && r.Remaining == 0 && r.DecidedBy != store.FailedOpen && c.binds(i) && c.horizon(i) > c.horizon(longest) {
			longest = i
		}
	}
	return longest
}
