package core

import (
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
)

// isPlain reports whether a guard is one rule in memory with nothing added, as
// an adapter's Limit usually is.
func isPlain(rules []Rule, s settings) bool {
	r := rules[0]
	return len(rules) == 1 && r.Cost == nil && r.Skip == nil && r.LimitFor == nil && !r.DryRun && r.Penalty == (Penalty{}) &&
		!r.Limit.queues() && !r.Limit.unlimited() && s.store == nil && s.denialBody == nil && !s.inContext
}

// checkPlain is [visit.check] for a plain guard, which has no claims to compare.
func (v *visit) checkPlain() Answer {
	g := v.guard
	r := &g.rules[0]
	key, _, err := v.keyFor(r)
	if err != nil {
		return v.refuse(r, err)
	}
	m := r.stored.Own
	verdict, now := m.Local.Take(g.memory.Hash(key), algo.Ask{Cost: 1, Charge: true})
	q := &v.quota
	q.Limit, q.Remaining, q.UnixNano = int(m.Capacity), int(verdict.Remaining), now
	if verdict.Allowed {
		q.Reset = time.Duration(verdict.Reset)
		g.format.Allow(v.response, q, &v.scratch)
		return Answer{}
	}
	q.Reset = time.Duration(verdict.Wait)
	g.format.Deny(v.response, q, headers.ProblemJSON, &v.scratch)
	return Answer{refusal: r.denial}
}
