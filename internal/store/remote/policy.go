package remote

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/background"
	"github.com/weir-go/weir/internal/store"
)

// Policy says who decides while the server does not answer.
type Policy uint8

// The policies. Each public store has constants of the same names and values.
const (
	LimitLocally Policy = iota
	FailOpen
	FailClosed
)

// covers reports whether the policy answers in place of a call that has failed.
func (p Policy) covers(err error) bool { return p != FailClosed && unavailable(err) }

// policy is the stage that decides when the server does not, and sends each adjustment to whoever was charged.
type policy struct {
	next *backlog
	Policy
	local store.Local
	// calls counts those that began before Close, and may yet add to the backlog.
	calls atomic.Int64
}

// count returns what to add to calls when this one ends.
func (p *policy) count() (undo int64) {
	if p.next.client.closed.Load() {
		return 0
	}
	p.calls.Add(1)
	return -1
}

func (p *policy) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	defer p.calls.Add(p.count())
	err := p.next.Decide(ctx, ops, out, mode)
	if err == nil {
		return nil
	}
	failure, inDoubt := failureOf(err), out[0].InDoubt
	if unavailable(err) && p.decideInstead(ctx, ops, out, mode, failure) {
		err = nil
	}
	for i := range out {
		out[i].InDoubt = inDoubt
		if !inDoubt { // or it could count twice
			p.next.addCharge(&ops[i], &out[i])
		}
	}
	if inDoubt && failure.readLate != nil {
		p.reconcileLater(failure, ops, out)
	}
	return plain(err)
}

// decideInstead never fails a request whose ops are all optional. Whatever the policy,
// a client that is blocked cannot get through by overloading the server.
func (p *policy) decideInstead(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode, failure *Failure) bool {
	switch {
	case p.Policy == LimitLocally, failure.overloaded() && p.blocked(ctx, ops):
		p.local.Memory.SetExpendable(false)
		_ = p.local.Decide(ctx, ops, out, mode) // memory never fails
		for i := range out {
			out[i].DecidedBy = store.ByFallback
		}
	case p.Policy == FailClosed && slices.ContainsFunc(ops, func(op store.Op) bool { return !op.Optional }):
		return false
	default:
		for i := range ops {
			out[i] = failOpen(&ops[i], mode, p.local.Memory.Now())
		}
	}
	return true
}

// failOpen charges nothing but the backlog. Its request holds no slot.
func failOpen(op *store.Op, mode store.Mode, now int64) store.Result {
	r := store.Result{Now: now, DecidedBy: store.FailedOpen}
	op.SetVerdict(&r, algo.Verdict{Allowed: true, Remaining: op.Limit.Capacity}, mode.Charges() && op.Limit.Kind != algo.InFlight)
	if r.Charged && kept(op.Limit) {
		r.Reset = receiptAt(op.Limit, now) - now
	}
	return r
}

func (p *policy) blocked(ctx context.Context, ops []store.Op) bool {
	known := make([]store.Result, len(ops))
	_ = p.local.Decide(ctx, ops, known, store.Peek)
	return !store.Admitted(ops, known)
}

// reconcileLater awaits the reply to a decision that its caller did not wait for. It then refunds what only the
// server has charged, and owes what only the policy has. With no reply, the server is taken to have agreed.
func (p *policy) reconcileLater(failure *Failure, ops []store.Op, out []store.Result) {
	ops, out = slices.Clone(ops), slices.Clone(out)
	for i := range ops {
		ops[i].Target = ops[i].Clone()
	}
	p.calls.Add(1)
	resolve := p.next.doubt(ops)
	go background.Run(p.next.log, func() {
		defer p.calls.Add(-1)
		defer resolve()
		late, known := failure.awaitLate(p.next.client.Timeout + Grace)
		var refunds []store.Adjustment
		for i := 0; i < len(ops) && known; i++ {
			switch onServer := late != nil && late[i].Charged; {
			case !onServer:
				p.next.addCharge(&ops[i], &out[i])
			case !out[i].Charged && ops[i].Lease == 0:
				refunds = append(refunds, ops[i].Undo(&late[i]))
			}
		}
		if len(refunds) > 0 {
			_, _ = p.next.Adjust(context.Background(), refunds) // a failure is reported, and a quota's refund is kept
		}
	})
}

// Adjust sends the server what it has charged or is owed. It gets a reset whoever decided, and a debit even if nobody did.
func (p *policy) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, _ error) {
	defer p.calls.Add(p.count())
	var forMemory, forServer []store.Adjustment
	for _, a := range changes {
		if a.DecidedBy == store.ByFallback {
			forMemory = append(forMemory, a)
		}
		if a.DecidedBy != store.ByStore {
			a.Estimate = 0 // the server has not opened it
		}
		if a.DecidedBy != store.ByStore && a.Kind == store.Refund && a.Limit.Kind.IsLog() {
			a.Receipt -= int64(time.Minute) // the server may have logged the charge a little before the policy did
		}
		if a.DecidedBy == store.ByStore || keptChange(a) && a.Cost > 0 || a.Kind == store.Reset || a.Kind == store.Debit && a.DecidedBy == store.FailedOpen {
			forServer = append(forServer, a)
		}
	}
	missed, _ = p.local.Adjust(ctx, forMemory)
	if len(forServer) == 0 {
		return missed, nil
	}
	missedOnServer, err := p.next.Adjust(ctx, forServer)
	if err != nil && p.adjustInstead(ctx, forServer) {
		err = nil
	}
	return missed || missedOnServer, plain(err)
}

// adjustInstead applies to memory the changes that the server has failed, since memory
// goes on from its last answer. It reports whether that leaves nothing undone.
func (p *policy) adjustInstead(ctx context.Context, changes []store.Adjustment) (done bool) {
	done = true
	for i, a := range changes {
		debits := a.Kind == store.Debit && p.Policy == LimitLocally
		if a.DecidedBy == store.ByStore && (debits || keptChange(a)) {
			_, _ = p.local.Adjust(ctx, changes[i:i+1])
		}
		done = done && (debits || keptChange(a))
	}
	return done
}
