package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/weir-go/weir/internal/keys"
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
	// Fields is the parts of a [Client] that find a guard's rules.
	Fields []ClientField
}

// ClientField is one part of a [Client].
type ClientField struct {
	// Field is its name in JSON. Name is its name within "named", or the header that an "apiKey" comes in.
	Field  string `json:"field"`
	Name   string `json:"name,omitempty"`
	Secret bool   `json:"masked,omitempty"`
}

// RuleStatus describes a rule.
type RuleStatus struct {
	Name string
	// KeyedBy is the kind of key, such as "api-key or ip".
	KeyedBy string
	Limit   Limit
	// Tiered says that the rule has LimitFor or Plan.
	Tiered, DryRun bool
	Penalty        Penalty
	// HasPlan and HasCost say that the rule has those functions.
	HasPlan, HasCost bool
}

// Status takes some microseconds for each rule, to count its keys. It lists
// the rules of every guard that is related to g by [Guard.With].
func (g *Guard) Status() Status {
	all := g.allRules()
	rules := make([]RuleStatus, len(all))
	for i, r := range all {
		rules[i] = RuleStatus{r.Name, r.key.Name, r.Limit, r.tiered(), r.DryRun, r.Penalty, r.Plan != nil, r.Cost != nil}
	}
	s := g.status(rules)
	s.Fields = g.fieldsOf(all)
	g.finder.describe(&s)
	return s
}

// fieldsOf includes the address, under which a rule counts the requests that lack its key.
func (g *Guard) fieldsOf(rules []*rule) (all []ClientField) {
	for _, r := range rules {
		fields := r.key.Fields
		if r.key.Scope != keys.AllClients {
			fields = slices.Concat(fields, g.address.Load().Fields)
		}
		for _, f := range fields {
			if !slices.Contains(all, ClientField(f)) {
				all = append(all, ClientField(f))
			}
		}
	}
	return all
}

// Ping reads from the store, so that [Status] and observers learn of an outage that no
// request has met. It returns [ErrUnavailable] while the status is Degraded, whatever the
// outage policy. On Redis Cluster, each call asks one shard, at random.
func (g *Guard) Ping(ctx context.Context) error { return g.ping(ctx, g.rules[0].own.Limit) }

// Ping is as [Guard.Ping].
func (l *Limiter) Ping(ctx context.Context) error { return l.ping(ctx, l.current().limit) }

func (e *engine) ping(ctx context.Context, limit *store.Limit) error {
	if !e.shared {
		return nil
	}
	_, _, err := e.store.Tiers(ctx, store.Target{Limit: limit, Key: []byte(rand.Text())})
	if err == nil && e.store.Degraded() {
		return ErrUnavailable
	}
	return err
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
