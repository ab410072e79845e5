package memory

import "github.com/weir-go/weir/internal/algo"

// counter applies an algorithm to the states in a table.
type counter[S any] struct {
	*table[S]
	limit    algo.Algorithm[S]
	capacity int64
}

func newCounter[S any](m *Memory, limit algo.Algorithm[S], spec algo.Spec, sibling Counter, size func(S) int) Counter {
	if shared, ok := sibling.(*counter[S]); ok {
		return &counter[S]{shared.table, limit, spec.Capacity()}
	}
	t := newTable(m, limit, size)
	m.register(t, spec.Per)
	return &counter[S]{t, limit, spec.Capacity()}
}

// cachedKeys is so few keys in a shard that its slots stay in the nearest cache.
const cachedKeys = 2

// Take reads the clock under the lock. Read before it, the time could reach a
// key out of order, and deny the last unit of a burst.
func (c *counter[S]) Take(hash uint64, ask algo.Ask) (v algo.Verdict, now int64) {
	sh, tag := c.shard(hash), tagOf(hash)
	sh.mu.Lock()
	if sh.count > cachedKeys {
		prefetch(&sh.slots[sh.home(tag)].tag) // it arrives while the clock is read
	}
	now = c.memory.Now()
	at := sh.find(tag)
	if at != nil && c.size == nil { // the usual case, without a further call
		var after S
		after, v = c.limit.Decide(at.state, now, ask)
		c.settle(at, after, ask, v)
	} else {
		v = c.Decide(hash, now, ask)
	}
	sh.mu.Unlock()
	c.memory.Tidy(now)
	return v, now
}

func (c *counter[S]) Lock(hash uint64)   { c.shard(hash).mu.Lock() }
func (c *counter[S]) Unlock(hash uint64) { c.shard(hash).mu.Unlock() }

func (c *counter[S]) Decide(hash uint64, now int64, ask algo.Ask) algo.Verdict {
	sh, tag := c.shard(hash), tagOf(hash)
	at := sh.find(tag)
	var before S
	if at != nil {
		before = at.state
		ask.Cramped = c.size != nil && c.cramped(before)
	}
	after, v := c.limit.Decide(before, now, ask)
	if at == nil && charges(ask, v) {
		at = c.insert(sh, tag, now)
	}
	if at != nil {
		if c.settle(at, after, ask, v); c.size != nil {
			c.resized(before, at.state)
		}
	}
	return v
}

func charges(ask algo.Ask, v algo.Verdict) bool { return v.Allowed && ask.Charge && ask.Cost > 0 }

func (c *counter[S]) settle(at *slot[S], after S, ask algo.Ask, v algo.Verdict) {
	if charges(ask, v) {
		at.tag, at.state = at.tag&^deniedBit, after
	} else if !v.Allowed && 2*v.Remaining < c.capacity { // asking for too much is not being blocked
		at.tag |= deniedBit
	}
}

func (c *counter[S]) Refund(hash uint64, cost, receipt int64, onlyIfLast bool) {
	sh := c.shard(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	at := sh.find(tagOf(hash))
	if at == nil {
		return
	}
	now := c.memory.Now()
	if _, v := c.limit.Decide(at.state, now, algo.Ask{}); onlyIfLast && algo.Later(now, v.Reset) != receipt {
		return
	}
	at.state = c.limit.Refund(at.state, now, cost, receipt)
}

func (c *counter[S]) Forget(hash uint64) {
	sh := c.shard(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.count == 0 {
		return
	}
	if i, found := sh.probe(tagOf(hash)); found {
		c.remove(sh, i)
	}
}
