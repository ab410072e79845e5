package store

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
)

// MaxLimits is how many distinct limits one rule keeps state for.
const MaxLimits = 256

// Rule is a rule as a store sees it: a name, a meter for each limit that it
// has applied, and perhaps a penalty.
type Rule struct {
	Name string
	// Own is the meter of the rule's own limit. The others are tiers.
	Own     *Meter
	Penalty *algo.Penalty
	// Tiered says that other instances may know limits that this one has not met.
	Tiered bool

	memory  *memory.Memory
	strikes memory.Counter
	mu      sync.Mutex // serialises writers of meters
	meters  atomic.Pointer[map[algo.Spec]*Meter]
}

// Meter is one limit of one rule.
type Meter struct {
	Rule     *Rule
	Spec     algo.Spec
	Capacity int64
	// Local is the meter's state in memory. An unlimited meter has none.
	Local memory.Counter
	// Holds returns a table of [algo.Hold], which only a shared store needs.
	Holds func() memory.Counter
}

// NewRule returns a rule whose local state lives in m. The penalty may be nil.
func NewRule(m *memory.Memory, name string, own algo.Spec, penalty *algo.Penalty) *Rule {
	r := &Rule{Name: name, Penalty: penalty, memory: m}
	r.meters.Store(&map[algo.Spec]*Meter{})
	r.Own = r.Meter(own)
	if penalty != nil {
		r.strikes = m.NewPenalties(*penalty)
	}
	return r
}

// Meter returns the rule's meter for a limit, or nil if it would be one too many.
func (r *Rule) Meter(spec algo.Spec) *Meter {
	if meters := r.Meters(); meters[spec] != nil || len(meters) >= MaxLimits {
		return meters[spec]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	meters := maps.Clone(r.Meters())
	if meters[spec] == nil && len(meters) < MaxLimits {
		meters[spec] = r.newMeter(spec)
		r.meters.Store(&meters)
	}
	return meters[spec]
}

// Meters returns every meter so far. The map must not be changed.
func (r *Rule) Meters() map[algo.Spec]*Meter { return *r.meters.Load() }

func (r *Rule) newMeter(spec algo.Spec) *Meter {
	m := &Meter{Rule: r, Spec: spec, Capacity: spec.Capacity()}
	if spec.Kind == algo.Unlimited {
		return m
	}
	var sibling memory.Counter
	for other, meter := range r.Meters() {
		if other.Shape() == spec.Shape() {
			sibling = meter.Local
		}
	}
	m.Local = r.memory.NewCounter(spec, sibling)
	m.Holds = sync.OnceValue(func() memory.Counter { return r.memory.NewHolds(spec) })
	return m
}
