package core

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Costs gives a [Job]'s cost under some rules, by their names in any letter case.
type Costs map[string]int

// Job is a guard's decision on work that has no request, and the charges that can
// still be changed. Only the first Settle or Release counts, and on a denial none does.
type Job struct {
	// Decision is that of the rule that denies for longest, or else of the one with least left.
	Decision
	// Rule names the rule that denied the job, if one did.
	Rule string

	// found is the rules that Settle may name, and charged has the rule of each of open's changes.
	found, charged []*rule
	// open is nil unless the job was admitted.
	open *reservation
}

var errNoJobs = errors.New("weir: Reserve needs a guard from NewGuard; a login guard has Begin")

// Reserve charges a client for work that has no request, such as a queue's job or a WebSocket
// message. It spends the same counts as the client's requests, all or nothing, and waits in
// a queue as they do. A denial is not an error. If ctx ends during a wait, the error is ctx's.
//
// The rules that apply are g's whose key the client gives, under the first key of a FirstOf,
// and its Global ones. Each costs one unless costs names it, but an [InFlight] rule applies
// only if it is named. Any other cost of zero is admitted only while a unit is left.
// Cost, Skip and Settle are not called.
//
// These are errors, and charge nothing: a name that is unknown or whose key is not given, a client
// that finds no rule of its own ([ErrNoRule]), a rule that applies and has LimitFor, and [ErrCostTooHigh].
// An error from a Plan is returned too, and is charged as a request's is.
func (g *Guard) Reserve(ctx context.Context, client Client, costs Costs) (*Job, error) {
	job := new(Job)
	if g == nil || g.family == nil || g.finder != (ruleFinder{}) {
		return job, errNoJobs
	}
	p := &jobPlanner{caller: ctx, client: client, costs: costs}
	if err := p.find(g); err != nil {
		return job, err
	}
	deciding, cancel := g.regardless(ctx)
	defer cancel()
	c := g.newCall()
	c.planner, c.req = p, withoutRequest(deciding)
	defer c.end()
	out := c.runPlanner()
	c.notify(out)
	if out.decisive >= 0 {
		job.Decision = decisionOf(c.limits[out.decisive].Limit, &c.results[out.decisive])
	}
	switch out.verdict {
	case admitted:
		job.admit(c, p.found, out)
		return job, nil
	case denied:
		job.Rule = c.limits[out.decisive].rule.Name
		if c.limits[out.decisive].QueuesForSlots() {
			return job, expired(ctx)
		}
		return job, nil
	case tooCostly:
		job.Allowed, job.RetryAfter = false, 0
		return job, job.neverAdmit(c.errors)
	default:
		return job, fmt.Errorf("weir: rule %q: %w", out.cause.limit.rule.Name, out.cause.err)
	}
}

// admit takes over the call's charges.
func (j *Job) admit(c *call, found []*rule, out outcome) {
	if out.decisive < 0 {
		j.Decision = Decision{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}
	}
	j.found, j.charged, j.open = found, make([]*rule, len(c.ops)), new(reservation)
	for i := range c.ops {
		if c.results[i].Allowed { // a dry run's may not be
			j.charged[i] = c.limits[i].rule
		}
	}
	j.open.record(&c.guard.engine, c.ops, c.results, nil)
	j.open.watched = c.watched(true)
	c.charged = false
}

// neverAdmit names the rule that no wait would help. A Blocked limit is a plain denial.
func (j *Job) neverAdmit(causes []ruleError) error {
	for _, e := range causes {
		if e.limit.Stateless() {
			j.Rule = e.limit.rule.Name
			return nil
		}
	}
	j.Rule = causes[0].limit.rule.Name
	return ErrCostTooHigh
}

// Settle makes costs the final ones, and frees the job's slots. A rule that is not named keeps
// its charge. Less than the estimate is a refund, and more is charged whatever is left.
//
// A negative cost, or a name that Reserve would refuse, is an error, and leaves the job
// open. Settle works even if ctx has ended.
func (j *Job) Settle(ctx context.Context, costs Costs) error {
	if j == nil || j.open == nil {
		return nil
	}
	if err := costs.check(j.found); err != nil || !j.open.close() {
		return err
	}
	for i, r := range j.charged {
		if change := &j.open.changes[i]; r != nil {
			final, _ := costs.of(r, change.Cost)
			change.Settle(final)
		}
	}
	return j.open.apply(ctx)
}

// Release gives every charge and slot back.
func (j *Job) Release(ctx context.Context) error {
	if j == nil || j.open == nil || !j.open.close() {
		return nil
	}
	return j.open.apply(ctx)
}

// of returns a rule's cost, or usual if it is not named.
func (costs Costs) of(r *rule, usual int64) (cost int64, named bool) {
	for name, cost := range costs {
		if strings.EqualFold(name, r.Name) {
			return int64(cost), true
		}
	}
	return usual, false
}

// check refuses a cost that is negative, or that is not for exactly one of the rules.
func (costs Costs) check(rules []*rule) error {
	for name, cost := range costs {
		at := slices.IndexFunc(rules, hasName(name))
		if at < 0 {
			return fmt.Errorf("%w: the guard has no rule named %.64q, or the client does not give its key", ErrNoRule, name)
		}
		if cost < 0 {
			return fmt.Errorf("%w under rule %q", errNegativeCost, name)
		}
		for other := range costs {
			if other != name && strings.EqualFold(other, name) {
				return fmt.Errorf("weir: %q and %q are the same rule", name, other)
			}
		}
	}
	return nil
}
