package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/store"
)

var errDisagreement = unavailable(errors.New("the script's verdict does not follow from the state that it read"))

// ledger is one limiter's or guard's state on the servers.
type ledger struct {
	store.Tenant
	settings
	servers *servers
	local   store.Local
	twins   sync.Map // of *twin by *store.Meter
}

// part is a claim with its place on the servers.
type part struct {
	*store.Claim
	twin *twin
	names
	// found and blocked are the working of [ledger.record].
	found   reading
	blocked int64
}

func (l *ledger) Degraded() bool { return l.servers.outages.Load() > 0 }

func (l *ledger) Decide(ctx context.Context, claims []store.Claim, mode store.Mode) error {
	parts := l.partsOf(claims)
	if !l.servers.sharded() {
		return l.decide(ctx, parts, mode)
	}
	return l.decideInTurn(ctx, parts, mode)
}

func (l *ledger) partsOf(claims []store.Claim) []part {
	parts := make([]part, 0, len(claims))
	for i := range claims {
		c := &claims[i]
		t := l.twinOf(c.Meter)
		parts = append(parts, part{Claim: c, twin: t, names: l.namesOf(c, t.suffix)})
	}
	return parts
}

var requests = sync.Pool{New: func() any { return new(request) }}

// decide settles parts in one call, or else by the outage policy.
func (l *ledger) decide(ctx context.Context, parts []part, mode store.Mode) error {
	r, _ := requests.Get().(*request)
	defer requests.Put(r)
	*r = request{slot: parts[0].slot, keys: r.keys[:0], claims: r.claims[:0]}
	for _, p := range parts {
		r.decide(p, mode)
	}
	answer, err := l.ask(ctx, r)
	if err == nil {
		if err = l.record(parts, answer, mode); err != nil {
			l.Report(0, err)
		}
	}
	if errors.Is(err, store.ErrUnavailable) {
		return l.decideWithout(ctx, parts, mode, err)
	}
	return err
}

// ask makes a request, and reports how it went.
func (l *ledger) ask(ctx context.Context, r *request) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, ended(ctx)
	}
	t, err := l.servers.laneOf(r.slot).join(r)
	if err != nil {
		l.Report(0, err)
		return reply{}, err
	}
	start := time.Now()
	answer, err := t.await(ctx)
	if err != nil {
		if errors.Is(err, store.ErrUnavailable) {
			l.Report(time.Since(start), err)
		}
		return answer, err
	}
	for i := range r.readings {
		if answer.reading(i).unreadable {
			err = fmt.Errorf("%w: it is under %s", store.ErrUnreadable, r.slot)
		}
	}
	l.Report(time.Since(start), err)
	return answer, nil
}

// record gives each claim its verdict, by the steps that the script took.
func (l *ledger) record(parts []part, answer reply, mode store.Mode) error {
	admitted, next := true, 0
	for i := range parts {
		p := &parts[i]
		p.found = answer.reading(next)
		v, blocked := p.twin.replay(p.found, answer.now, p.Ask(false))
		if next++; v.Allowed != p.found.admits {
			return errDisagreement
		}
		if penalty := p.Meter.Rule.Penalty; penalty != nil {
			wait := block(penalty, answer.reading(next), answer.now, store.Strike(v, mode))
			v, blocked, next = v.Blocked(wait), max(blocked, wait), next+1
		}
		p.Record(v, answer.now, false)
		p.blocked, admitted = blocked, admitted && (v.Allowed || p.DryRun)
	}
	for _, p := range parts {
		if mode == store.Charge && admitted && p.Verdict.Allowed {
			p.Verdict, p.blocked = p.twin.replay(p.found, answer.now, p.Ask(true))
			p.Record(p.Verdict, answer.now, true)
		}
		l.hold(p, p.blocked)
	}
	return nil
}
