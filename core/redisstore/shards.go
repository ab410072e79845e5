package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weir-go/weir/internal/store"
)

var errOverdue = unavailable(errors.New("earlier shards used up the timeout"))

// decideInTurn charges the groups of claims that share a slot one after another.
// After a denial the rest are only judged, and the earlier ones are refunded.
func (l *ledger) decideInTurn(ctx context.Context, parts []part, mode store.Mode) (err error) {
	groups, refused := l.groups(parts), false
	if len(groups) == 1 {
		return l.decide(ctx, parts, mode)
	}
	ctx, cancel := l.withDeadline(ctx)
	defer cancel()
	for _, group := range groups {
		err = l.decide(ctx, group, mode)
		if refused = refused || err != nil || slices.ContainsFunc(group, denies); refused {
			mode = min(mode, store.Refuse)
		}
		if err != nil {
			break
		}
	}
	if refused {
		l.takeBack(ctx, parts)
	}
	return err
}

func denies(p part) bool { return !p.Verdict.Allowed && !p.DryRun }

// groups puts the client's own keys first, so that a client who is blocked never
// touches a count that it shares with others.
func (l *ledger) groups(parts []part) (groups [][]part) {
	for _, p := range parts {
		at := slices.IndexFunc(groups, func(g []part) bool { return !l.servers.sharded() || g[0].slot == p.slot })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], p)
	}
	slices.SortStableFunc(groups, func(a, b []part) int { return cmp.Compare(a[0].Crowd, b[0].Crowd) })
	return groups
}

// withDeadline bounds a run of calls. The extra half lets healthy shards answer
// after another has hung.
func (l *ledger) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, l.timeout*3/2, errOverdue)
}

// ended returns ctx's error, or errOverdue if the deadline was the store's own.
func ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errOverdue) {
		return errOverdue
	}
	return ctx.Err()
}

// takeBack finishes even if the request does not wait for it.
func (l *ledger) takeBack(ctx context.Context, parts []part) {
	var charged []part
	for _, p := range parts {
		if p.Charged {
			refund := *p.Claim
			refund.Key, refund.Amendment, p.Charged = slices.Clone(p.Key), p.Undo(), false
			charged = append(charged, part{Claim: &refund, twin: p.twin, names: p.names})
		}
	}
	if len(charged) == 0 {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = l.amend(context.WithoutCancel(ctx), charged) // a failure is reported, and admits nobody
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}
