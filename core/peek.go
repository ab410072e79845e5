package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-go/weir/internal/store"
)

// Peek returns a request's standing under each of this guard's rules that does not
// skip it, in order and on the request's own tier. It suits a usage endpoint: it
// charges nothing, and observers hear of no decision. Each adapter's Request makes
// its argument.
//
// It fails if a key function or a Plan does, or if the store fails closed. A dry run whose
// key fails is left out. A login's site never denies, so it is Allowed even with nothing left.
func (g *Guard) Peek(req Request) ([]Standing, error) {
	if req.src == nil {
		return nil, errors.New("weir: Peek was given the zero Request")
	}
	c := g.newCall() // a pooled call owns its source, and would overwrite the caller's
	c.req = req
	if c.skipped() {
		return nil, nil
	}
	err := c.decide(store.Peek)
	if e := cmp.Or(c.firstInvalid(), &c.planError); e.err != nil {
		return nil, fmt.Errorf("weir: rule %q: %w", e.limit.rule.Name, e.err)
	}
	if err != nil {
		return nil, err
	}
	return c.standings(), nil
}

// standings describes a peek, in rule order.
func (c *call) standings() (all []Standing) {
	add := func(limit *ruleLimit, key []byte, r store.Result) {
		s := newStanding(limit.rule, key, limit.Limit, r)
		s.Current = true
		all = append(all, s)
	}
	for i, limit := range c.limits {
		add(limit, c.ops[i].Key, c.results[i])
	}
	for _, e := range slices.Concat(c.errors, c.dryRunErrors) {
		if e.tooCostly() { // at a cost of one, that is a Blocked limit
			add(e.limit, e.key, store.Result{})
		}
	}
	for _, limit := range c.unlimited {
		key, _, err := c.keyFor(limit.rule)
		if err != nil {
			key = nil // a request on this tier needs none
		}
		add(limit, key, unlimitedResult(limit.Limit))
	}
	position := func(s Standing) int { return slices.IndexFunc(c.guard.rules, hasName(s.Rule)) }
	slices.SortFunc(all, func(a, b Standing) int { return position(a) - position(b) })
	return all
}
