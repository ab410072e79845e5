package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// backend is one limiter's or guard's state on the servers.
type backend struct {
	prefix, name string
	servers      *servers
	skew         atomic.Int64 // how far the server's clock was ahead, when a calendar last missed
}

func (b *backend) Degraded() bool { return b.servers.degraded() }

// Sharded waits a moment for a store that has just started to find out.
func (b *backend) Sharded() bool {
	<-b.servers.started
	return !b.servers.single.Load()
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (b *backend) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	r := requests.Get().(*request)
	defer requests.Put(r)
	*r = request{keys: r.keys[:0], ops: r.ops[:0], limits: r.limits[:0], calendars: r.calendars[:0]}
	for i := range ops {
		limit := b.scriptLimit(ops[i].Limit)
		names := b.namesOf(ops[i].Target, limit.suffix)
		if r.decide(&ops[i], limit, names, mode); mode != store.Peek && b.besideList(ops[i].Target) {
			r.list(b.listOf(ops[i].Target), names, 0)
		}
	}
	err := b.answer(ctx, r, ops, out, mode)
	for i := range ops {
		if op := &ops[i]; len(op.Owner) > 0 && !b.besideList(op.Target) && (err == nil || errors.Is(err, store.ErrUnreadable)) {
			b.listApart(ctx, op, op.ListFor(&out[i], mode))
		}
	}
	return err
}

// answer sends the request that decides ops.
func (b *backend) answer(ctx context.Context, r *request, ops []store.Op, out []store.Result, mode store.Mode) error {
	reply, err := b.send(ctx, r)
	if err != nil && !errors.Is(err, store.ErrUnreadable) {
		return err
	}
	if !reply.results(ops, r.limits, out, mode) {
		return errDisagreement
	}
	return err
}

func (b *backend) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, _ error) {
	var r request
	for i := range changes {
		a := &changes[i]
		limit := b.scriptLimit(a.Limit)
		names := b.namesOf(a.Target, limit.suffix)
		if a.Lease != 0 {
			r.lease(a, limit, names)
			continue
		}
		if a.Kind == store.Debit {
			r.debit(a, limit, names)
			continue
		}
		if a.Kind != store.Reset {
			if r.refund(a, limit, names); b.besideList(a.Target) {
				r.unlist(b.listOf(a.Target), names, a.Limit.Rule, true)
			}
			continue
		}
		if err := b.reset(ctx, &r, a.Target, names); err != nil {
			return false, err
		}
	}
	if r.count == 0 {
		return false, nil
	}
	reply, err := b.send(ctx, &r)
	if err == nil {
		missed = b.noteOutcomes(changes, reply)
	}
	return missed, err
}

// reset adds the ops that forget a key. Slots are left to the requests that hold them.
func (b *backend) reset(ctx context.Context, r *request, t store.Target, n names) error {
	keys, err := b.keysOf(ctx, t.Limit.Rule, n)
	r.delete(n.slot, slices.DeleteFunc(keys, func(key string) bool { return key == n.rulePrefix+leasesSuffix }))
	if b.besideList(t) {
		r.unlist(b.listOf(t), n, t.Limit.Rule, false)
	}
	return err
}

func (b *backend) sendOnce(ctx context.Context, r *request) (reply, error) {
	p, err := b.servers.batcherOf(r.slot).join(ctx, r)
	if err != nil {
		return reply{}, &remote.NotSent{Err: err}
	}
	reply, err := p.await(ctx)
	for i := 0; i < r.states && err == nil; i++ {
		if reply.state(i).unreadable {
			err = fmt.Errorf("%w: it is under %s", store.ErrUnreadable, r.slot)
		}
	}
	return reply, err
}

// keysOf names all the state that a rule has for a key.
func (b *backend) keysOf(ctx context.Context, rule *store.Rule, n names) ([]string, error) {
	keys := []string{n.state}
	if rule.Penalty != nil {
		keys = append(keys, n.rulePrefix+strikesSuffix)
	}
	if !rule.Tiered {
		return keys, nil
	}
	tiers, _, err := b.tiersOf(ctx, rule, n.rulePrefix)
	for _, spec := range tiers {
		keys = append(keys, n.rulePrefix+suffixOf(spec))
	}
	return append(keys, n.rulePrefix+tiersSuffix, n.rulePrefix+lastSuffix), err
}
