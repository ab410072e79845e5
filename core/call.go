package core

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// call is one request in a guard. Calls are pooled, so that deciding allocates nothing.
type call struct {
	guard   *Guard
	planner planner
	req     Request
	keys    keys.Buffer
	// charged is set from a request's admission until its charges have an owner.
	charged bool

	// These have an element for each rule that applies to the request.
	limits  []*ruleLimit
	ops     []store.Op
	results []store.Result
	// faults is the rules that could not be asked, in order.
	faults []fault
	// challenger is the rule that admits the request only with a challenge, if one does.
	challenger *rule

	quota      fields.Quota
	scratch    fields.Scratch
	lastDenial *reply
}

// fault is why a rule could not be asked: an error in its key or cost.
type fault struct {
	limit *ruleLimit
	key   []byte
	err   error
}

// tooCostly looks at the key, because a key function could return ErrCostTooHigh too.
func (f *fault) tooCostly() bool { return f.key != nil && errors.Is(f.err, ErrCostTooHigh) }

// outcome is what became of a request. With the call's results, it is all that
// responding and notifying need.
type outcome struct {
	verdict verdict
	// decisive indexes the result to describe, or is -1 if there is none.
	decisive int
	// fault is set unless the request was admitted or denied.
	fault *fault
}

type verdict uint8

const (
	admitted    verdict = iota
	denied              // a rule has no room now
	tooCostly           // a rule could never have room
	invalid             // a key or cost is in error
	unavailable         // the store failed closed, or the request's context ended
)

// answer runs a request, tells observers of its outcome, and responds.
func (c *call) answer(response headers.Response, ownStop bool) (answer Answer) {
	g := c.guard
	if !g.simple {
		defer c.refundIfAbandoned()
	}
	out := c.run()
	if g.observed() || len(c.faults) > 0 {
		c.notify(out)
	}
	if out.verdict != admitted {
		return Answer{reply: c.stop(out, response, ownStop)}
	}
	if out.decisive >= 0 {
		answer.ctx = c.allow(out.decisive, response)
	}
	if !g.simple {
		answer = c.planner.admit(c, answer, response)
		c.charged = false
	}
	return answer
}

// run is a request's whole path: plan, decide, wait, outcome.
func (c *call) run() outcome {
	g := c.guard
	c.limits, c.ops, c.faults, c.challenger = c.limits[:0], c.ops[:0], c.faults[:0], nil
	if g.skip != nil && !c.req.addressOnly() && g.skip(c.req) {
		return outcome{verdict: admitted, decisive: -1}
	}
	if g.simple {
		return c.runSimple()
	}

	c.planner.plan(c)
	for again := true; again; again = c.planner.review(c) {
		if out, found := c.faultOutcome(); found || len(c.ops) == 0 {
			if out.verdict == tooCostly {
				out.decisive = c.peekAtTooCostly()
			}
			return out
		}
		c.results = c.results[:len(c.ops)]
		if err := g.store.Decide(c.storeContext(), c.ops, c.results, store.Charge); err != nil {
			return c.unavailable(err)
		}
	}
	if longest := c.longestDenial(); longest >= 0 {
		return outcome{verdict: denied, decisive: longest}
	}

	c.charged = true
	if err := c.readBodyIfQueued(); err != nil {
		return c.unavailable(err)
	}
	if err := c.wait(); err != nil {
		return c.unavailable(err)
	}
	return outcome{verdict: admitted, decisive: c.tightest()}
}

// runSimple is run for one rule in memory with nothing added, as an adapter's
// Limit usually is. It takes a sixth off such a request.
func (c *call) runSimple() outcome {
	limit := c.guard.rules[0].own
	key, _, err := c.keyFor(limit.rule)
	if err != nil {
		c.faults = append(c.faults, fault{limit: limit, err: err})
		return outcome{invalid, -1, &c.faults[0]}
	}
	c.limits, c.ops, c.results = c.limits[:1], c.ops[:1], c.results[:1]
	c.limits[0], c.ops[0].Key = limit, key
	r := &c.results[0]
	if r.Verdict, r.Now = limit.Counter.Take(c.guard.memory.Hash(key), algo.Request{Cost: 1, Charge: true}); !r.Allowed {
		return outcome{verdict: denied}
	}
	return outcome{verdict: admitted}
}

// storeContext avoids asking for a context that memory would ignore: on fiber that is slow.
func (c *call) storeContext() context.Context {
	if !c.guard.shared {
		return context.Background()
	}
	return c.req.Context()
}

// faultOutcome reports whether a fault stops the request, as a dry run's does not.
// An error comes before a cost that is too high.
func (c *call) faultOutcome() (out outcome, found bool) {
	out.decisive = -1
	for i := range c.faults {
		switch f := &c.faults[i]; {
		case f.limit.rule.DryRun:
		case !f.tooCostly():
			return outcome{invalid, -1, f}, true
		case !found:
			out, found = outcome{tooCostly, -1, f}, true
		}
	}
	return out, found
}

// peekAtTooCostly reads what is left, and indexes the tightest of the rules that could never
// have room. It returns -1 if the store fails, or if one is Blocked and so has nothing to read.
func (c *call) peekAtTooCostly() int {
	blocked := slices.ContainsFunc(c.faults, func(f fault) bool { return !f.limit.rule.DryRun && f.limit.Stateless() })
	c.results = c.results[:len(c.ops)]
	if blocked || c.guard.store.Decide(c.storeContext(), c.ops, c.results, store.Peek) != nil {
		return -1
	}
	best := -1
	for _, f := range c.faults {
		if i := c.indexOf(f.limit.rule); i >= 0 && (best < 0 || c.results[i].Remaining < c.results[best].Remaining) {
			best = i
		}
	}
	return best
}

// binds reports whether op i can deny or delay the request.
func (c *call) binds(i int) bool { return !c.ops[i].Optional && !c.limits[i].rule.DryRun }

// indexOf returns the index of a rule's op, or -1.
func (c *call) indexOf(r *rule) int {
	return slices.IndexFunc(c.limits[:len(c.ops)], func(l *ruleLimit) bool { return l.rule == r })
}

// unavailable blames the first op that could have denied. Without one, the request goes on.
func (c *call) unavailable(err error) outcome {
	for i := range c.ops {
		if c.binds(i) {
			c.faults = append(c.faults, fault{limit: c.limits[i].rule.own, err: err})
			return outcome{unavailable, -1, &c.faults[len(c.faults)-1]}
		}
	}
	c.ops = c.ops[:0]
	return outcome{verdict: admitted, decisive: -1}
}

// longestDenial indexes the denial with the longest wait, or is -1.
func (c *call) longestDenial() int {
	longest := -1
	for i := range c.ops {
		if r := &c.results[i]; !r.Allowed && c.binds(i) && (longest < 0 || r.Wait > c.results[longest].Wait) {
			longest = i
		}
	}
	return longest
}

// tightest indexes the result with least left, or is -1. A tie goes to the later reset,
// and only an op that binds counts.
func (c *call) tightest() int {
	best := -1
	for i := range c.ops {
		if !c.binds(i) {
			continue
		}
		if r, b := &c.results[i], &c.results[max(best, 0)]; best < 0 || r.Remaining < b.Remaining || r.Remaining == b.Remaining && r.Reset > b.Reset {
			best = i
		}
	}
	return best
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

// refundIfAbandoned is deferred. If the user's code panics before the handler, the request will not run.
func (c *call) refundIfAbandoned() {
	if c.charged {
		c.refund(c.storeContext())
	}
}

// refund gives back the charges of a request that will not run.
func (c *call) refund(ctx context.Context) {
	c.charged = false
	charges := new(reservation)
	charges.open(&c.guard.engine, c.ops, c.results, nil)
	_ = charges.apply(ctx) // after a failure, the request only stays charged
}
