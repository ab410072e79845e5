package remote

import (
	"context"
	"slices"

	"github.com/weir-go/weir/internal/algo"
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
	next stage
	Policy
	local store.Local
}

// Decide never fails a request whose ops are all optional. Whatever the policy,
// a client that is blocked cannot get through by overloading the server.
func (p *policy) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	err := p.next.Decide(ctx, ops, out, mode)
	if !unavailable(err) {
		return err
	}
	inDoubt, by := out[0].InDoubt, store.ByFallback
	switch {
	case p.Policy == LimitLocally, failureOf(err).overloaded() && p.blocked(ctx, ops):
		p.local.Memory.SetExpendable(false)
		_ = p.local.Decide(ctx, ops, out, mode) // memory never fails
	case p.Policy == FailClosed && slices.ContainsFunc(ops, func(op store.Op) bool { return !op.Optional }):
		return err
	default:
		by = store.FailedOpen
		for i := range ops {
			out[i] = store.Result{Verdict: algo.Verdict{Allowed: true, Remaining: ops[i].Limit.Capacity}, Now: p.local.Memory.Now()}
		}
	}
	for i := range out {
		out[i].DecidedBy, out[i].InDoubt = by, inDoubt
	}
	return nil
}

func (p *policy) blocked(ctx context.Context, ops []store.Op) bool {
	known := make([]store.Result, len(ops))
	_ = p.local.Decide(ctx, ops, known, store.Peek)
	return !store.Admitted(ops, known)
}

// Adjust sends a reset to the server whoever decided, and a debit even if nobody did.
func (p *policy) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, _ error) {
	var forMemory, forServer []store.Adjustment
	for _, a := range changes {
		if a.DecidedBy == store.ByFallback {
			forMemory = append(forMemory, a)
		}
		if a.DecidedBy == store.ByStore || a.Kind == store.Reset || a.Kind == store.Debit && a.DecidedBy == store.FailedOpen {
			forServer = append(forServer, a)
		}
	}
	missed, _ = p.local.Adjust(ctx, forMemory)
	if len(forServer) == 0 {
		return missed, nil
	}
	missedOnServer, err := p.next.Adjust(ctx, forServer)
	if p.Policy == LimitLocally && unavailable(err) {
		err = p.debitLocally(ctx, forServer, err)
	}
	return missed || missedOnServer, err
}

// debitLocally applies the debits among changes that the server failed, since memory now
// decides in its place. It returns the cause unless that leaves nothing undone.
func (p *policy) debitLocally(ctx context.Context, changes []store.Adjustment, cause error) (err error) {
	for i := range changes {
		if changes[i].Kind == store.Debit {
			_, _ = p.local.Adjust(ctx, changes[i:i+1])
		} else {
			err = cause
		}
	}
	return err
}
