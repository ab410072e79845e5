package core

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/rfc9457"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/throttle"
)

var errSettlesSlots = errors.New("weir: a rule with Settle cannot have an InFlight limit, whose slots are always given back")

// settlement is what a guard has left to do when an admitted request's response
// ends: to free its slots, and to settle its costs. If a rule has Settle, it is also
// the handler's context, through which SetCost finds it.
type settlement struct {
	context.Context
	reservation
	guard *Guard
	// outer is that of the nearest guard around this one that settles.
	outer *settlement
	costs []openCost
	// deadline is nil unless the client chose one.
	deadline *clientDeadline
	// interruption is zero until the handler has returned.
	interruption interruption

	// Most guards settle one rule, which then needs no more memory.
	changeBuf [1]store.Adjustment
	costBuf   [1]openCost
}

// openCost is a rule's cost so far, and the index of the change that will settle it.
type openCost struct {
	rule   *rule
	change int
	cost   atomic.Int64
	// reported says that cost is from SetCost.
	reported atomic.Bool
}

type settlementKey struct{}

func (s *settlement) Value(key any) any {
	if key == (settlementKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// leaveOpen adds a settlement to an admitted request's answer, if it needs one. It does so
// even if the rules that settle have skipped it, so that SetCost can tell that from a mistake.
func (c *call) leaveOpen(answer *Answer) {
	g := c.guard
	if !g.settles && !slices.ContainsFunc(c.limits[:len(c.ops)], func(l *ruleLimit) bool { return l.Kind == algo.InFlight }) {
		return
	}
	s := &settlement{Context: answer.ctx, guard: g}
	if s.Context == nil {
		s.Context = c.req.Context()
	}
	s.record(&g.engine, c.ops, c.results, s.changeBuf[:0])
	s.costs = s.costBuf[:0]
	for i := range s.changes {
		if r := c.limits[i].rule; r.Settle != nil && c.results[i].Allowed {
			s.costs = append(s.costs, openCost{rule: r, change: i})
			s.costs[len(s.costs)-1].cost.Store(s.changes[i].Cost)
		} else if s.changes[i].Kind != store.Release {
			s.changes[i].Cost = 0 // the charge stands
		}
	}
	if len(s.costs) > 0 {
		s.deadline = c.clientDeadline()
	}
	answer.open = s
	if g.settles {
		s.outer, _ = c.req.src.Value(settlementKey{}).(*settlement)
		answer.ctx = s
	}
	if g.shared && len(s.costs) > 0 {
		g.open.add(s)
	}
}

// release frees the slots, and leaves the costs open.
func (s *settlement) release() {
	if !s.close() { // which keeps the store's Close from the changes meanwhile
		return
	}
	s.interruption = interruptionOf(s.Context, s.deadline)
	slots := reservation{engine: s.engine, cleanup: s.cleanup}
	for i := range s.changes {
		if change := &s.changes[i]; change.Kind == store.Release {
			slots.changes = append(slots.changes, *change)
			change.Cost = 0
		}
	}
	s.settled.Store(false)
	_ = slots.apply(s.Context) // the store reports a failure
}

func (s *settlement) finish(status int, bytes int64, panicked bool) {
	if !s.close() {
		return
	}
	if s.interruption == 0 {
		s.interruption = interruptionOf(s.Context, s.deadline)
	}
	status = s.interruption.status(status, panicked)
	left := s.interruption == clientLeft || status == rfc9457.StatusClientClosed
	s.settle(s.Context, func(c *openCost) int64 {
		return int64(c.rule.Settle(Result{Status: status, Bytes: bytes, Cost: int(c.cost.Load()), owed: left && c.reported.Load()}))
	})
}

// settle applies the final costs. Its caller must have closed the reservation.
func (s *settlement) settle(ctx context.Context, finalCost func(*openCost) int64) {
	if s.guard.shared {
		defer s.guard.open.remove(s)
	}
	done := 0
	defer func() { // if a Settle panics, slots are still freed, and the charges that are left stand
		for i := done; i < len(s.costs); i++ {
			s.changes[s.costs[i].change].Cost = 0
		}
		_ = s.apply(ctx) // the store reports a failure, and keeps what must not be lost
	}()
	for ; done < len(s.costs); done++ {
		r, change := s.costs[done].rule, &s.changes[s.costs[done].change]
		final := finalCost(&s.costs[done])
		if final < 0 {
			r.errorLog.Do(func() {
				s.guard.log(slog.LevelError, "a final cost is negative, so the charge stands", slog.String("rule", r.Name), slog.Int64("cost", final))
			})
			final = change.Cost
		}
		change.Settle(final)
	}
}

// unguardedCosts is for calls of SetCost that have no guard to log them.
var unguardedCosts throttle.Throttle

// SetCost reports what a request has cost so far under the rule of that name, in
// every guard around the handler. The rule's Settle sees the last report as
// [Result].Cost. It is safe to call from any goroutine, until the response ends.
//
// With no such rule that has Settle, it logs an error and changes nothing.
func SetCost(ctx context.Context, rule string, cost int) {
	nearest, _ := ctx.Value(settlementKey{}).(*settlement)
	if nearest == nil {
		unguardedCosts.Do(func() {
			slog.Error("weir: SetCost changed nothing: its context is not that of a request behind a guard with Settle", slog.String("rule", rule))
		})
		return
	}
	found := false
	for s := nearest; s != nil; s = s.outer {
		found = s.setCost(rule, cost) || found
	}
	if !found {
		nearest.logLostCost("no rule of that name has Settle", rule)
	}
}

// setCost reports whether the guard has such a rule, even one that skipped the request.
func (s *settlement) setCost(name string, cost int) bool {
	at := slices.IndexFunc(s.guard.rules, func(r *rule) bool { return r.Settle != nil && strings.EqualFold(r.Name, name) })
	if at < 0 {
		return false
	}
	for i := range s.costs {
		if s.costs[i].rule == s.guard.rules[at] {
			s.costs[i].cost.Store(int64(cost))
			s.costs[i].reported.Store(true)
		}
	}
	if s.settled.Load() {
		s.logLostCost("the response had ended", name)
	}
	return true
}

func (s *settlement) logLostCost(why, rule string) {
	s.guard.costLog.Do(func() { s.guard.log(slog.LevelError, "SetCost changed nothing: "+why, slog.String("rule", rule)) })
}
