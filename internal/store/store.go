// Package store is the contract between core and the places that keep state,
// and its implementation in memory.
package store

import (
	"context"

	"github.com/weir-go/weir/internal/algo"
)

// Claim is one rule's part in a request, and the store's answer to it.
type Claim struct {
	Meter *Meter
	Key   []byte
	// Group is set if the claim must be stored beside those of another key.
	Group []byte
	// Crowd ranks how many clients share the key. A store that cannot charge
	// all claims at once starts with the lowest.
	Crowd    int
	Cost     int64
	Patience int64
	DryRun   bool

	Verdict algo.Verdict
	Now     int64 // on the clock of whoever decided
	Decider Decider
	Charged bool
	// Held says that a fallback denied the claim on the shared store's last word.
	Held bool

	// Amendment and Receipt are the inputs of [Ledger.Amend].
	Amendment Amendment
	Receipt   int64

	hash uint64
}

// Decider says who answered a claim.
type Decider uint8

// The deciders.
const (
	ByStore    Decider = iota // the configured store
	ByFallback                // local memory, during an outage
	ByNobody                  // waved through, during an outage
)

// Amendment is a change to a key's state that is not a decision.
type Amendment uint8

// The amendments.
const (
	Refund Amendment = iota // give back a charge
	Leave                   // give back a place in a queue, if nobody is behind it
	Reset                   // forget the key's usage, in every tier, and its strikes
)

// Mode says what a decision may change.
type Mode uint8

// The modes.
const (
	Peek   Mode = iota // nothing
	Refuse             // strikes only: the request is already denied
	Charge             // strikes, and quota if every live claim is admitted
)

// Ledger keeps the state of one limiter or guard. Claims come in rule order,
// at most one for each rule.
type Ledger interface {
	// Decide answers all claims as one. A dry run cannot deny the others, and
	// is charged only if it and they are admitted.
	Decide(ctx context.Context, claims []Claim, mode Mode) error
	Amend(ctx context.Context, claims []Claim) error
	// Tiers returns limits that other instances may have charged a claim's key under.
	Tiers(c *Claim) []algo.Spec
	// Degraded reports whether an outage policy is deciding for some keys.
	Degraded() bool
}

// Record notes a verdict on a claim, with the receipt that a refund will need.
func (c *Claim) Record(v algo.Verdict, now int64, charged bool) {
	c.Verdict, c.Now, c.Charged = v, now, charged && v.Allowed && c.Cost > 0
	c.Receipt = algo.Later(now, v.Reset)
}

// Undo is the amendment that takes back the claim's charge. A queue's pace would
// break if it closed a gap in front of a waiter.
func (c *Claim) Undo() Amendment {
	if c.Meter.Spec.Kind == algo.LeakyBucket {
		return Leave
	}
	return Refund
}

// Ask is the claim as an algorithm sees it.
func (c *Claim) Ask(charge bool) algo.Ask {
	return algo.Ask{Cost: c.Cost, Patience: c.Patience, Charge: charge}
}

// Admitted reports whether every live claim is allowed.
func Admitted(claims []Claim) bool {
	for i := range claims {
		if c := &claims[i]; !c.Verdict.Allowed && !c.DryRun {
			return false
		}
	}
	return true
}
