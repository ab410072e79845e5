// Package remote turns a server into a store. It adds what every server needs:
// an outage policy, a memory of floods, charging across shards, leases, and reports of each call.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
)

// Backend is a store on a server. A call returns within the timeout, with an error
// from [Unavailable] if the server fails, or with ctx's error if that ends first.
// After an error that wraps [store.ErrUnreadable], the call has still been made.
type Backend interface {
	store.Store
	// Sharded reports whether one call can only reach keys that are stored together.
	Sharded() bool
}

// Unavailable is the error for a server's failure. It does not wrap the cause,
// which may be a deadline that is not the caller's.
func Unavailable(cause error) error { return fmt.Errorf("%w: %s", store.ErrUnavailable, cause.Error()) }

// ErrOverloaded fails a call that the server had no time for, while it answered others.
var ErrOverloaded = Unavailable(errors.New("it is overloaded, and answers only some requests in time"))

// NotSent wraps the error of a call that a [Backend] failed without trying the server.
type NotSent struct{ Err error }

func (e *NotSent) Error() string { return e.Err.Error() }
func (e *NotSent) Unwrap() error { return e.Err }

func notSent(err error) bool { return err != nil && errors.As(err, new(*NotSent)) }

type remote struct {
	store.Namespace
	Config
	backend Backend
	local   store.Local
	denials denials
	floods  *floods
	leases  leases
}

// New returns the store of one namespace on a backend.
func New(ns store.Namespace, backend Backend, config Config) store.Store {
	return &remote{
		Namespace: ns, Config: config, backend: backend,
		local: store.Local{Memory: ns.Memory}, denials: denials{memory: ns.Memory}, floods: newFloods(ns.Memory),
	}
}

func (r *remote) Degraded() bool { return r.backend.Degraded() }

// Tiers adds what this instance knows, which is all that there is during an outage.
func (r *remote) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, err error) {
	err = r.call(ctx, func() (err error) {
		all, last, err = r.backend.Tiers(ctx, t)
		return err
	})
	if err != nil && (!errors.Is(err, store.ErrUnavailable) || r.Policy == FailClosed) {
		return nil, last, err
	}
	local, lastLocal, _ := r.local.Tiers(ctx, t)
	return slices.Concat(all, local, r.denials.limits(t)), cmp.Or(last, lastLocal), nil
}

func (r *remote) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) (err error) {
	id, now := r.floods.id(ops), r.Memory.Now()
	r.Memory.Tidy(now)
	if mode == store.Charge && r.floods.recall(id, now, out) {
		runtime.Gosched() // callers that retry in a loop would never block, and so starve those that wait for the server
		return nil
	}
	returned := false
	if needsLeases(ops, mode) {
		clear(out)
		defer func() { // after an observer's panic, nobody else would release them
			for i := 0; i < len(out) && !returned; i++ {
				r.release(out[i].Lease)
			}
		}()
	}
	if len(ops) > 1 && r.backend.Sharded() {
		err = r.decideByGroup(ctx, ops, out, mode)
	} else {
		err = r.decide(ctx, ops, out, mode)
	}
	if mode == store.Charge && err == nil {
		r.floods.note(id, now, ops, out)
	}
	returned = true
	return err
}

// decide answers ops in one call, or else by the outage policy.
func (r *remote) decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	if needsLeases(ops, mode) {
		return r.decideWithLeases(ctx, ops, out, mode)
	}
	return r.decideBy(ctx, ops, out, mode, func() error { return r.backend.Decide(ctx, ops, out, mode) })
}

// decideBy is decide, given the call to make.
func (r *remote) decideBy(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode, ask func() error) error {
	err := r.call(ctx, ask)
	if errors.Is(err, store.ErrUnavailable) {
		return r.decideByPolicy(ctx, ops, out, mode, err)
	}
	if err == nil {
		for i := range ops {
			r.denials.note(ops[i].Target, &out[i])
			r.local.ListBlocked(&ops[i].Target, out[i].BlockedFor)
		}
	}
	return err
}

func (r *remote) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, err error) {
	defer func() {
		for i := range changes {
			r.floods.forget(changes[i].Target)
		}
	}()
	return r.adjust(ctx, changes)
}

// adjust sends a change to whoever was charged, and a reset to both the server and memory.
// A debit is owed even if nobody was charged, or if the server has failed since.
func (r *remote) adjust(ctx context.Context, changes []store.Adjustment) (missed bool, err error) {
	var forServer []*store.Adjustment
	for i, a := range changes {
		if a.Kind == store.Release {
			if release, onServer := r.release(a.Lease); onServer {
				forServer = append(forServer, &release)
			}
			continue
		}
		if a.DecidedBy == store.ByFallback {
			r.adjustLocally(ctx, changes[i:i+1])
		}
		if a.DecidedBy == store.ByStore || a.Kind == store.Reset || a.Kind == store.Debit && a.DecidedBy == store.FailedOpen {
			forServer = append(forServer, &changes[i])
		}
	}
	ctx, cancel := r.withDeadline(ctx)
	defer cancel()
	for _, indexes := range r.groups(len(forServer), func(i int) store.Target { return forServer[i].Target }) {
		group := make([]store.Adjustment, len(indexes))
		for i, at := range indexes {
			group[i] = *forServer[at]
		}
		failed := r.call(ctx, func() error {
			groupMissed, err := r.backend.Adjust(ctx, group)
			missed = missed || groupMissed
			return err
		})
		if failed != nil {
			err = errors.Join(err, r.debitLocally(ctx, group, failed))
			continue
		}
		for i, a := range group {
			if a.Kind == store.Release { // it frees no key that a penalty blocks
				r.leases.done(&a)
				continue
			}
			if a.Kind == store.Debit {
				r.denials.noteDebit(&a)
			} else if r.denials.forget(a.Target); a.Kind == store.Reset {
				r.adjustLocally(ctx, group[i:i+1])
			}
		}
	}
	return missed, err
}

func (r *remote) adjustLocally(ctx context.Context, changes []store.Adjustment) {
	_, _ = r.local.Adjust(ctx, changes) // memory never fails
	if changes[0].Kind == store.Reset {
		r.denials.forget(changes[0].Target)
	}
}

// call runs f on the backend, and reports how that went.
func (r *remote) call(ctx context.Context, f func() error) error {
	if ctx.Err() != nil {
		return ended(ctx)
	}
	start := time.Now()
	err := f()
	latency := time.Since(start)
	if notSent(err) {
		latency = 0
	}
	switch {
	case errors.Is(err, store.ErrUnreadable):
		r.Report(latency, err)
		return nil
	case err != nil && !errors.Is(err, store.ErrUnavailable):
		if err = ended(ctx); !errors.Is(err, errOverdue) {
			return err // the caller has gone, which says nothing of the server
		}
	}
	r.Report(latency, err)
	return err
}
