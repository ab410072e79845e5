package core

import (
	"errors"
	"slices"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// A planner knows what a guard's rules mean. Each call has one of its own, so it
// can keep state from plan to admit.
type planner interface {
	// plan gives the call an op for each rule that applies, or a fault.
	plan(*call)
	// review reads the store's results. It may replace the ops, and have them decided instead.
	review(*call) (again bool)
	// admit adds to an admitted request's answer what must outlive the call. A pointer
	// to the answer would escape through the interface, and so allocate.
	admit(*call, Answer, headers.Response) Answer
	// target returns a key that Lookup or Unblock found, as plan would give it to the store.
	target(r *rule, key []byte, client keys.Client) store.Target
	// owned returns a target with no Key for each owner whose keys the client stands for.
	owned(r *rule, client keys.Client) []store.Target
}

// rulePlanner applies each rule as it is written.
type rulePlanner struct{}

func (rulePlanner) admit(c *call, answer Answer, _ headers.Response) Answer {
	c.leaveOpen(&answer)
	return answer
}

func (rulePlanner) review(*call) bool                       { return false }
func (rulePlanner) owned(*rule, keys.Client) []store.Target { return nil }

func (rulePlanner) target(r *rule, key []byte, _ keys.Client) store.Target {
	return store.Target{Limit: r.own.Limit, Key: key}
}

func (rulePlanner) plan(c *call) {
	c.quota.Policies = c.quota.Policies[:0]
	for _, r := range c.guard.rules {
		limit, skipped := r.own, r.Skip != nil && r.Skip(c.req)
		if !skipped && r.LimitFor != nil {
			limit = c.guard.limitFor(r, r.LimitFor(c.req).spec)
		}
		if limit.policy != nil {
			c.quota.Policies = append(c.quota.Policies, limit.policy)
		}
		if skipped || limit.Unlimited() {
			continue
		}
		key, scope, err := c.keyFor(r)
		cost, read := int64(1), err == nil
		if read && r.Cost != nil {
			cost = int64(r.Cost(c.req))
		}
		if read {
			err = checkCost(cost, limit.Limit)
		}
		if err == nil && r.Settle != nil && limit.Kind == algo.InFlight {
			err = errSettlesSlots
		}
		switch {
		case err == nil:
			op := c.addOp(limit, key, scope)
			if op.Cost = cost; r.Settle != nil {
				op.AllowDebit()
			}
		case read && errors.Is(err, ErrCostTooHigh): // go on, so that the response names every such rule
			if c.faults = append(c.faults, fault{limit, key, err}); !r.DryRun && !limit.Stateless() {
				c.addOp(limit, key, scope) // only to peek at
			}
		default:
			if c.faults = append(c.faults, fault{limit: r.own, err: err}); !r.DryRun {
				return
			}
		}
	}
}

// addOp adds an op with a cost of one.
func (c *call) addOp(limit *ruleLimit, key []byte, scope keys.Scope) *store.Op {
	var wait int64
	if limit.Queues() && c.mayQueue(limit.rule) {
		wait = int64(c.longestWait())
	}
	c.limits, c.ops = append(c.limits, limit), c.ops[:len(c.ops)+1]
	op := &c.ops[len(c.ops)-1]
	op.Limit, op.Key, op.Colocate, op.Owner = limit.Limit, key, nil, nil
	op.Cost, op.MaxWait, op.Scope, op.Optional, op.CheckOnly = 1, wait, scope, limit.rule.DryRun, false
	return op
}

// mayQueue keeps a request in one queue at most, even if LimitFor offers more:
// the second would pace its arrival, not its start.
func (c *call) mayQueue(r *rule) bool {
	if r.DryRun || r == c.guard.queue {
		return true
	}
	return c.guard.queue == nil && !slices.ContainsFunc(c.ops, func(op store.Op) bool { return op.MaxWait > 0 && !op.Optional })
}

// keyFor reads a rule's key, or else the request's address. Rules with one key share one reading of it.
func (c *call) keyFor(r *rule) (key []byte, scope keys.Scope, err error) {
	for i, earlier := range c.limits {
		if earlier.rule.key == r.key {
			return c.ops[i].Key, c.ops[i].Scope, nil
		}
	}
	if key, err = c.read(r.key.Read); err != nil || len(key) > 0 {
		return key, r.key.Scope, err
	}
	key, err = c.read(c.guard.address.Read)
	return key, keys.OneClient, err
}

func (c *call) read(read func(Source, *keys.Buffer) error) ([]byte, error) {
	start := len(c.keys.Bytes)
	err := read(c.req.src, &c.keys)
	return c.keys.Bytes[start:], err
}
