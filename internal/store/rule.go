package store

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
)

// Rule is a rule as a store sees it.
type Rule struct {
	Name string
	// Default is the rule's own limit. Any other is a tier.
	Default *Limit
	Penalty *algo.Penalty
	// Tiered says that the rule can have tiers, even if this instance has met none.
	Tiered bool
	// CountsGuesses says that the rule limits attempts, not usage. Overlapping refunds to a
	// bucket then never enlarge a burst, and an outage leaves no backlog.
	CountsGuesses bool

	memory    *memory.Memory
	strikes   *memory.Table[algo.PenaltyState]
	tiers     *memory.Tiers                 // nil unless the rule is Tiered
	estimates *memory.Table[algo.Estimates] // nil unless its quotas can have any
	members   *memory.Members               // nil unless its keys can have owners
	seed      maphash.Seed
}

// Limit is one limit of one rule. A tier holds no state, so two with one ID are interchangeable.
type Limit struct {
	algo.Spec
	// ID stands for the rule and the limit in a hash.
	ID       uint64
	Rule     *Rule
	Capacity int64
	// Counter is the limit's state in memory. A stateless one has none.
	Counter memory.Counter
	// Prepared is for what a shared store derives from the limit, which then goes when the limit does.
	Prepared atomic.Value
}

// NewRule returns a rule whose local state lives in m. The penalty may be nil.
func NewRule(m *memory.Memory, name string, limit algo.Spec, penalty *algo.Penalty) *Rule {
	return newRule(m, name, limit, penalty, nil)
}

// NewTieredRule is [NewRule] for a rule that can have tiers.
func NewTieredRule(m *memory.Memory, name string, limit algo.Spec, penalty *algo.Penalty) *Rule {
	return newRule(m, name, limit, penalty, m.NewTiers())
}

func newRule(m *memory.Memory, name string, limit algo.Spec, penalty *algo.Penalty, tiers *memory.Tiers) *Rule {
	r := &Rule{Name: name, Penalty: penalty, Tiered: tiers != nil, memory: m, tiers: tiers, seed: maphash.MakeSeed()}
	r.Default = r.NewLimit(limit)
	if penalty != nil {
		r.strikes = m.NewStrikes(penalty)
	}
	return r
}

// NewLimit returns a tier of a rule from [NewTieredRule]. The rule does not keep it.
func (r *Rule) NewLimit(spec algo.Spec) *Limit {
	l := &Limit{Spec: spec, ID: maphash.Comparable(r.seed, spec), Rule: r, Capacity: spec.Capacity()}
	if !spec.Stateless() {
		l.Counter = r.memory.NewCounter(spec, r.tiers)
	}
	return l
}

// AllowEstimates lets the rule's costs be settled. Its quotas then keep a sum of those that are not yet.
func (r *Rule) AllowEstimates() {
	if r.Tiered || r.Default.Kind == algo.Calendar {
		r.estimates = memory.NewTable(r.memory, int64(time.Minute), algo.Estimates.Open)
	}
}

// HasEstimates reports whether a store keeps the sum of a key's open estimates under the limit.
func (l *Limit) HasEstimates() bool { return l.Kind == algo.Calendar && l.Rule.estimates != nil }

func (r *Rule) forget(hash uint64, keeps func(algo.Spec) bool) {
	if r.tiers != nil {
		r.tiers.ForgetUnless(hash, keeps)
	} else if r.Default.Counter != nil && !keeps(r.Default.Spec) {
		r.Default.Counter.Forget(hash)
	}
	if r.strikes != nil {
		r.strikes.Forget(hash)
	}
}
