package core

import (
	"cmp"

	"github.com/weir-go/weir/internal/store"
)

// Status is a guard's or limiter's set-up, and its health on this instance.
type Status struct {
	// Name is the one from [WithName], or "default".
	Name  string
	Rules []RuleStatus
	// Shared says that state is kept in a [Store], and Degraded that its outage
	// policy is deciding for some or all keys.
	Shared, Degraded bool
	// Keys counts the keys in this instance's memory, expired ones that await
	// sweeping included. Dropped counts the live ones lost to [WithMaxKeys] so far.
	Keys    int
	Dropped int64
	// Backlog counts the keys with usage under a quota that the shared store has yet to receive.
	Backlog int
	// OutagePolicy is "LimitLocally", "FailOpen" or "FailClosed" for a shared store, and empty otherwise.
	OutagePolicy string
	// Login says that the guard is from [NewLoginGuard].
	Login bool
}

// RuleStatus describes a rule.
type RuleStatus struct {
	Name string
	// KeyedBy is the kind of key, such as "api-key or ip".
	KeyedBy        string
	Limit          Limit
	Tiered, DryRun bool
	Penalty        Penalty
}

// Status takes some microseconds for each rule, to count its keys. It lists
// the rules of every guard that is related to g by [Guard.With].
func (g *Guard) Status() Status {
	all := g.allRules()
	rules := make([]RuleStatus, len(all))
	for i, r := range all {
		rules[i] = RuleStatus{r.Name, r.key.Name, r.Limit, r.tiered(), r.DryRun, r.Penalty}
	}
	s := g.status(rules)
	g.finder.describe(&s)
	return s
}

// Status describes the limiter as one rule, named "default".
func (l *Limiter) Status() Status {
	return l.status([]RuleStatus{{Name: defaultRule, KeyedBy: "any", Limit: Limit{spec: l.current().limit.Spec}}})
}

func (e *engine) status(rules []RuleStatus) Status {
	s := Status{Name: e.shownName(), Rules: rules, Shared: e.shared, Degraded: e.store.Degraded(), Keys: e.memory.Keys(), Dropped: e.memory.Dropped()}
	if remote, ok := e.store.(store.Remote); ok {
		s.OutagePolicy, s.Backlog = remote.OutagePolicy(), remote.Backlog()
	}
	return s
}

func (e *engine) shownName() string { return cmp.Or(e.name, defaultRule) }
