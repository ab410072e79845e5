package core

import (
	"errors"
	"time"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// report tells of each rule that shaped a decision. decisive is a claim's index, or -1.
func (v *visit) report(admitted bool, decisive int) {
	for i := range v.claims {
		c := &v.claims[i]
		if c.Verdict.Allowed && !admitted {
			continue
		}
		event := Event{Rule: v.rules[i].Name, DryRun: c.DryRun, Decisive: i == decisive, Limit: Limit{c.Meter.Spec}, Decision: decisionOf(c)}
		if c.Verdict.Allowed {
			event.Wait = time.Duration(c.Verdict.Wait)
		} else {
			event.deny(c.Key)
		}
		v.guard.tell(&event)
	}
}

func (e *Event) deny(key []byte) {
	shown, client := keys.Show(key)
	e.Outcome, e.Key, e.Client = Denied, shown, Client(client)
}

// reportError tells of a rule that could not be applied.
func (v *visit) reportError(r *rule, err error) {
	if !v.guard.observed() {
		return
	}
	event := Event{Rule: r.Name, Outcome: Failed, DryRun: r.DryRun, Decisive: !r.DryRun, Limit: r.Limit, Err: err}
	if _, refused := errors.AsType[*keys.Refusal](err); refused {
		event.Outcome = Refused
	}
	v.guard.tell(&event)
}

// reportExcess tells of a cost that a rule can never admit.
func (v *visit) reportExcess(x excess, decisive bool) {
	if v.guard.observed() {
		event := Event{Rule: x.rule.Name, DryRun: x.rule.DryRun, Decisive: decisive, Limit: Limit{x.meter.Spec}, Err: ErrCostTooHigh}
		event.deny(x.key)
		v.guard.tell(&event)
	}
}

// report tells of a call, whose claim is nil if it failed before a decision.
func (l *Limiter) report(key string, c *store.Claim, wait time.Duration, err error) {
	if !l.observed() {
		return
	}
	event := Event{Rule: defaultRule, Decisive: true, Limit: l.limit, Wait: wait}
	if c != nil {
		event.Decision = decisionOf(c)
	}
	switch {
	case errors.Is(err, ErrCostTooHigh):
		event.Outcome, event.Key, event.Err = Denied, keys.Mask(key), err
	case err == nil && !event.Decision.Allowed, errors.Is(err, ErrQueueFull), errors.Is(err, errDeadline):
		event.Outcome, event.Key = Denied, keys.Mask(key)
	case err != nil:
		event.Outcome, event.Err = Failed, err
	}
	l.tell(&event)
}
