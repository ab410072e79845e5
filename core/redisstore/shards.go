package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/store"
)

var errOverdue = unavailable(errors.New("earlier shards used up the timeout"))

// decideInTurn charges the groups of claims that share a slot one after another.
// After a denial the rest are only judged, and the earlier ones are refunded.
func (l *ledger) decideInTurn(ctx context.Context, parts []part, mode store.Mode) (err error) {
	start, refused := time.Now(), false
	for i, group := range l.groups(parts) {
		if i == 0 {
			err = l.decide(ctx, group, mode)
		} else {
			late, cancel := l.remainder(ctx, start)
			err = l.decide(late, group, mode)
			cancel()
		}
		if refused = refused || err != nil || slices.ContainsFunc(group, denies); refused {
			mode = min(mode, store.Refuse)
		}
		if err != nil {
			break
		}
	}
	if refused {
		l.takeBack(context.WithoutCancel(ctx), parts, start)
	}
	return err
}

func denies(p part) bool { return !p.Verdict.Allowed && !p.DryRun }

// groups puts the client's own keys first, so that a client who is blocked never
// touches a count that it shares with others.
func (l *ledger) groups(parts []part) (groups [][]part) {
	for _, p := range parts {
		at := slices.IndexFunc(groups, func(g []part) bool { return !l.servers.sharded() || g[0].stem.slot == p.stem.slot })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], p)
	}
	slices.SortStableFunc(groups, func(a, b []part) int { return cmp.Compare(a[0].Crowd, b[0].Crowd) })
	return groups
}

// remainder is what is left of a request's timeout. A healthy shard still gets a
// quarter of it after another has hung.
func (l *ledger) remainder(ctx context.Context, start time.Time) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, max(l.timeout-time.Since(start), l.timeout/4), errOverdue)
}

func (l *ledger) takeBack(ctx context.Context, parts []part, start time.Time) {
	charged := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !p.Charged })
	for _, p := range charged {
		p.Amendment, p.Charged = p.Undo(), false
	}
	ctx, cancel := l.remainder(ctx, start)
	defer cancel()
	_ = l.amend(ctx, charged) // a failure is reported, and admits nobody
}
