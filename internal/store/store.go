// Package store is the contract between core and the places that keep state,
// and its implementation in memory.
package store

import (
	"context"
	"math"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
)

// Store keeps the state of one limiter or guard.
type Store interface {
	// Decide answers ops as one, and writes the answer to ops[i] in out[i]. They
	// come in rule order, at most one for each rule.
	Decide(ctx context.Context, ops []Op, out []Result, mode Mode) error
	// Adjust applies changes. missed says that a Cancel among them certainly changed nothing.
	Adjust(ctx context.Context, changes []Adjustment) (missed bool, err error)
	// Tiers returns limits that a key of a tiered rule has been charged under, by any
	// instance. last is the latest of them, or zero if that is not known.
	Tiers(ctx context.Context, t Target) (all []algo.Spec, last algo.Spec, err error)
	// PeekMembers answers op, which has no Key, for each key that is listed under its Owner.
	PeekMembers(ctx context.Context, op Op) ([]Result, error)
	// ResetMembers is a Reset of each key that is listed under the Owner of t, which has no Key.
	ResetMembers(ctx context.Context, t Target) error
	// Degraded reports whether an outage policy is deciding for some keys.
	Degraded() bool
}

// Mode says what a decision may change.
type Mode uint8

// The modes.
const (
	Peek       Mode = iota // nothing
	StrikeOnly             // penalties, for a request that is denied already
	ChargeOnly             // quota, if the request is admitted
	Charge                 // both
)

// Strikes reports whether a denial earns a strike.
func (m Mode) Strikes() bool { return m == StrikeOnly || m == Charge }

// Charges reports whether an admitted request is charged.
func (m Mode) Charges() bool { return m == ChargeOnly || m == Charge }

// WithoutCharging is the mode that changes all that m does, except quota.
func (m Mode) WithoutCharging() Mode {
	if m.Strikes() {
		return StrikeOnly
	}
	return Peek
}

// Target is one key under one limit.
type Target struct {
	Limit *Limit
	Key   []byte
	// Colocate, if set, is another key on whose shard this one is stored.
	Colocate []byte
	// Owner, if set, is another key under which this one is listed from when it is charged,
	// for as long as it has usage or strikes. Each rule has lists of its own, and
	// they never affect a decision. See [Rule.AllowOwners].
	Owner []byte
}

// Shard returns the key that chooses the target's shard.
func (t Target) Shard() []byte {
	if len(t.Colocate) > 0 {
		return t.Colocate
	}
	return t.Key
}

// Op is what a request asks of one rule.
type Op struct {
	Target
	Cost    int64
	MaxWait int64
	// Lease names the slots of an InFlight limit on a server. A remote store sets it for its backend.
	Lease uint64
	// Scope orders the ops in a store that cannot charge them all at once.
	Scope keys.Scope
	// Optional says that the op cannot deny the request. It is charged only
	// if it has room and the request is admitted.
	Optional bool
	// CheckOnly says that the op needs room for its cost, but is never charged.
	CheckOnly bool
}

// AllowDebit prepares an op whose cost may grow when it is settled. A cost of zero then
// needs a unit to be left, or a key could be charged afterwards for ever.
func (op *Op) AllowDebit() {
	if op.Cost == 0 {
		op.Cost, op.CheckOnly, op.MaxWait = 1, true, 0
	}
}

// Request is the op as an algorithm sees it.
func (op *Op) Request(charge bool) algo.Request {
	return algo.Request{Cost: op.Cost, MaxWait: op.MaxWait, Charge: charge && !op.CheckOnly}
}

// Result is the answer to an [Op].
type Result struct {
	algo.Verdict
	Now int64 // on the clock of whoever decided
	// BlockedFor is how long a cost above Remaining will be denied, if a
	// remote store knows.
	BlockedFor int64
	// RepeatAfter is how long the same cost, or at least one unit, would now be denied, or longer, if a remote store knows.
	RepeatAfter int64
	// Lease is a remote store's name for the slots that were charged.
	Lease     uint64
	DecidedBy DecidedBy
	Charged   bool
	// Remembered marks a denial that repeats a remote store's last answer.
	Remembered bool
}

// AddBlock overlays a server's answer with a penalty's block that has wait left to run.
func (r *Result) AddBlock(wait int64) {
	r.Verdict, r.BlockedFor = r.WithBlock(wait), max(r.BlockedFor, wait)
}

// DecidedBy says who answered an op.
type DecidedBy uint8

// The configured store decides, except during an outage.
const (
	ByStore    DecidedBy = iota
	ByFallback           // local memory
	FailedOpen           // nobody
)

// Result records a verdict on the op. charge says that the algorithm was asked to charge it.
func (op *Op) Result(v algo.Verdict, now int64, charge bool) Result {
	return Result{Verdict: v, Now: now, Charged: charge && v.Allowed && op.Cost > 0 && !op.CheckOnly}
}

// Denies reports whether r denies the op's whole request.
func (op *Op) Denies(r *Result) bool { return !r.Allowed && !op.Optional }

// Admitted reports whether no op denies the request.
func Admitted(ops []Op, results []Result) bool {
	for i := range ops {
		if ops[i].Denies(&results[i]) {
			return false
		}
	}
	return true
}

// Adjustment is a change to a key's state that is not a decision.
type Adjustment struct {
	Target
	Cost int64
	// Receipt is when the key would have had its whole allowance back, just after
	// the charge. The algorithm finds the charge by it.
	Receipt   int64
	Kind      AdjustmentKind
	DecidedBy DecidedBy
	// Races says that a call which takes or renews the Lease may still be on its way.
	// The server must then remember a Release, or that call would bring the lease back.
	Races bool
	Lease uint64
	// BlockedFor is set by a remote store on a Debit: how long the key now has no room.
	BlockedFor int64
}

// NextUnit is the op whose denial, after a Debit, gives that its BlockedFor.
func (a *Adjustment) NextUnit() *Op {
	op := &Op{Target: a.Target, Cost: 1}
	if a.Limit.Queues() {
		op.MaxWait = math.MaxInt64 // a queue has room until it is full
	}
	return op
}

// AdjustmentKind says what an [Adjustment] does. The zero kind is invalid.
type AdjustmentKind uint8

// The kinds of adjustment.
const (
	Refund  AdjustmentKind = iota + 1 // give back a charge
	Cancel                            // give back a place in a queue, if nobody is behind it
	Reset                             // forget the key's usage, in every tier, and its strikes
	Debit                             // charge Cost now, whatever is left
	Release                           // give back a slot of an InFlight limit
	Renew                             // start a lease's term again, and put the lease back if the server has lost it
)

// Undo is the adjustment that gives back what r charged. It shares the op's keys.
func (op *Op) Undo(r *Result) Adjustment {
	a := Adjustment{Target: op.Target, Cost: op.Cost, Receipt: algo.Later(r.Now, r.Reset), Kind: Refund, DecidedBy: r.DecidedBy}
	if limit := op.Limit; limit.Kind == algo.InFlight {
		a.Kind, a.Lease = Release, r.Lease
	} else if limit.Queues() || r.Wait > 0 { // closing a gap in front of a waiter would break the pace
		a.Kind = Cancel
	} else if limit.Rule.ClampRefunds && limit.Kind.IsBucket() {
		// Other refunds may have made this unit the next to drain, one interval after its charge.
		a.Receipt = min(a.Receipt, r.Now+(limit.Per+limit.N-1)/limit.N)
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
		// A call that failed open may have been charged all the same, and must not be charged twice.
		if !results[i].Charged && (a.DecidedBy != FailedOpen || ops[i].CheckOnly) {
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
		a.Kind, a.Cost = Debit, cost-a.Cost
	default:
		a.Cost -= cost
	}
}

// Effective drops the changes that would change nothing.
func Effective(changes []Adjustment) []Adjustment {
	kept := changes[:0]
	for i := range changes {
		if changes[i].Cost > 0 || changes[i].Kind == Reset {
			kept = append(kept, changes[i])
		}
	}
	return kept
}
