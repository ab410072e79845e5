package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weir-go/weir/internal/store"
)

var errOverdue = Unavailable(errors.New("earlier shards used up the timeout"))

// rank orders the groups of a request. The later one is charged, the less likely
// it is to need a refund.
type rank uint8

const (
	refundable rank = iota
	penalised       // until it is refunded, a charge can earn another request a strike
	queued          // a place cannot be given back once somebody is behind it
	optional        // it denies nothing, so it undoes no other
)

func rankOf(ops []store.Op, group []int) rank {
	highest, binding := refundable, false
	for _, i := range group {
		switch op := &ops[i]; {
		case op.Optional:
			continue
		case op.Limit.Queues():
			highest = queued
		case op.Limit.Rule.Penalty != nil:
			highest = max(highest, penalised)
		}
		binding = true
	}
	if !binding {
		return optional
	}
	return highest
}

// decideByGroup charges each group of ops that are stored together, one group after
// another. After a denial the later groups are only checked, and the earlier refunded.
//
// A client who is blocked must not touch a count that it shares with others. So its
// own keys go first, and those that have to be charged late are checked beforehand.
func (r *remote) decideByGroup(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) (err error) {
	groups := r.groups(len(ops), func(i int) store.Target { return ops[i].Target })
	if len(groups) == 1 {
		return r.decide(ctx, ops, out, mode)
	}
	slices.SortStableFunc(groups, func(a, b []int) int {
		return cmp.Or(cmp.Compare(rankOf(ops, a), rankOf(ops, b)), cmp.Compare(ops[a[0]].Scope, ops[b[0]].Scope))
	})
	ctx, cancel := r.withDeadline(ctx)
	defer cancel()
	clear(out)
	ask := func(group []int, as store.Mode) {
		if err == nil {
			err = decideSome(ctx, r.decide, ops, out, group, as)
		}
		if err != nil || slices.ContainsFunc(group, func(i int) bool { return ops[i].Denies(&out[i]) }) {
			mode = mode.WithoutCharging()
		}
	}
	checkedFirst := func(group []int) bool { rank := rankOf(ops, group); return rank == penalised || rank == queued }
	for _, group := range groups {
		if checkedFirst(group) {
			ask(group, mode.WithoutCharging())
		}
	}
	for i, group := range groups {
		switch {
		case !checkedFirst(group):
			ask(group, mode)
		case mode.Charges() && slices.ContainsFunc(groups[i+1:], checkedFirst):
			ask(group, store.ChargeOnly) // what denies it now may be charges that are about to be refunded
		case mode.Charges():
			ask(group, mode)
		}
	}
	if !mode.Charges() {
		r.undo(ctx, ops, out)
	}
	return err
}

// groups splits the indexes of n targets into those that one call can reach.
func (r *remote) groups(n int, target func(i int) store.Target) (groups [][]int) {
	sharded := r.backend.Sharded()
	for i := range n {
		at := slices.IndexFunc(groups, func(g []int) bool { return !sharded || bytes.Equal(target(g[0]).Shard(), target(i).Shard()) })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], i)
	}
	return groups
}

func pick[T any](all []T, indexes []int) []T {
	some := make([]T, len(indexes))
	for i, at := range indexes {
		some[i] = all[at]
	}
	return some
}

// decideSome calls decide for the ops at some indexes.
func decideSome(ctx context.Context, decide func(context.Context, []store.Op, []store.Result, store.Mode) error,
	ops []store.Op, out []store.Result, indexes []int, mode store.Mode,
) error {
	results := make([]store.Result, len(indexes))
	err := decide(ctx, pick(ops, indexes), results, mode)
	for i, at := range indexes {
		out[at] = results[i]
	}
	return err
}

// withDeadline bounds a run of calls. The extra half lets healthy shards answer
// after another has hung.
func (r *remote) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.Timeout*3/2, errOverdue)
}

// ended returns ctx's error, or errOverdue if the deadline was the store's own.
func ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errOverdue) {
		return errOverdue
	}
	return ctx.Err()
}

// undo gives back what was charged, and corrects out. It finishes even if the request cannot wait for it.
func (r *remote) undo(ctx context.Context, ops []store.Op, out []store.Result) {
	refunds := store.Effective(store.UndoAll(nil, ops, out))
	if len(refunds) == 0 {
		return
	}
	for i := range out {
		if r := &out[i]; r.Charged {
			r.Charged, r.Remaining = false, min(r.Remaining+ops[i].Cost, ops[i].Limit.Capacity)
		}
	}
	panicked := make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()             // an observer's panic belongs to the request
		_, _ = r.adjust(context.WithoutCancel(ctx), refunds) // a failure is reported, and admits nobody
	}()
	select {
	case value := <-panicked:
		if value != nil {
			panic(value)
		}
	case <-ctx.Done():
	}
}
