package store

import "github.com/weir-go/weir/internal/algo"

// Adjustment is a change to a key's state that is not a decision.
type Adjustment struct {
	Target
	Cost int64
	// Receipt is when the key would have had its whole allowance back, just after
	// the charge. The algorithm finds the charge by it. A server drops a Debit from
	// its Receipt on, if it has one.
	Receipt int64
	// Estimate is the units of the key's open estimates that a Refund or a Debit closes, whatever its Cost.
	Estimate int64
	// Plenty says that the key was far from its limit, so that closing the estimate alone is not urgent.
	Plenty    bool
	Lease     uint64
	Kind      AdjustmentKind
	DecidedBy DecidedBy
	// KeepsQuotas makes a Reset leave the key's usage under calendar limits.
	KeepsQuotas bool
}

// Keeps reports whether a Reset leaves the key's usage under a limit.
func (a *Adjustment) Keeps(limit algo.Spec) bool { return a.KeepsQuotas && limit.Kind == algo.Calendar }

// AdjustmentKind says what an [Adjustment] does. The zero kind is invalid.
type AdjustmentKind uint8

// The kinds of adjustment.
const (
	Refund  AdjustmentKind = iota + 1 // give back a charge
	Cancel                            // give back a place in a queue, if nobody is behind it
	Reset                             // forget the key's usage, in every tier, and its strikes
	Debit                             // charge Cost now, whatever is left
	Release                           // give back a slot of an InFlight limit

	// Only a server is sent these.
	Renew  // start a lease's term again, and put the lease back if the server has lost it
	Revoke // release a lease and remember that, since a call that takes or renews it may still be on its way
)

// plenty is how many more such requests a key must have room for, to be far from its limit.
const plenty = 100

// Undo is the adjustment that gives back what r charged. It shares the op's keys.
func (op *Op) Undo(r *Result) Adjustment {
	a := Adjustment{Target: op.Target, Cost: op.Cost, Receipt: algo.Later(r.Now, r.Reset), Kind: Refund, DecidedBy: r.DecidedBy}
	if r.Charged && op.Estimate() > 0 {
		a.Estimate, a.Plenty = op.Cost, r.Remaining/op.Cost >= plenty
	}
	switch limit := op.Limit; {
	case limit.Kind == algo.InFlight:
		a.Kind, a.Lease = Release, r.Lease
	case limit.Queues() || r.Wait > 0: // closing a gap in front of a waiter would break the pace
		a.Kind = Cancel
	case limit.Rule.CountsGuesses && limit.Kind.IsBucket():
		// Other refunds may have made this unit the next to drain, one interval after its charge.
		a.Receipt = min(a.Receipt, r.Now+(limit.Per+limit.N-1)/limit.N)
	case limit.Counter != nil:
		a.Receipt = limit.Counter.Receipt(r.Now, r.Reset)
	}
	return a
}

// UndoAll appends the Undo of each op, with no Cost if it was not charged. It copies
// their keys, since the memory of an op is reused by the next request.
func UndoAll(dst []Adjustment, ops []Op, results []Result) []Adjustment {
	size := 0
	for i := range ops {
		size += len(ops[i].Key) + len(ops[i].Colocate) + len(ops[i].Owner)
	}
	copies := make([]byte, 0, size)
	keep := func(key []byte) []byte {
		copies = append(copies, key...)
		return copies[len(copies)-len(key):]
	}
	for i := range ops {
		a := ops[i].Undo(&results[i])
		a.Key, a.Colocate, a.Owner = keep(a.Key), keep(a.Colocate), keep(a.Owner)
		if !results[i].Charged {
			a.Cost = 0
		}
		dst = append(dst, a)
	}
	return dst
}

// Settle turns the Undo of a charge into what brings it to a final cost. Slots are freed whatever that is.
func (a *Adjustment) Settle(cost int64) {
	switch {
	case a.Kind == Release:
	case cost > a.Cost:
		a.Kind, a.Cost, a.Receipt = Debit, cost-a.Cost, 0
	default:
		a.Cost -= cost
	}
}

// Effective drops the changes that would change nothing.
func Effective(changes []Adjustment) []Adjustment {
	kept := changes[:0]
	for i := range changes {
		if changes[i].Cost > 0 || changes[i].Estimate > 0 || changes[i].Kind == Reset {
			kept = append(kept, changes[i])
		}
	}
	return kept
}
