package core

import (
	"context"
	"errors"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/login"
	"github.com/weir-go/weir/internal/store"
)

var errLoginSlots = errors.New("weir: a login's limits count guesses, so PerIPFor must not return InFlight")

// loginPlanner applies the layers that package login chooses for one call.
type loginPlanner struct {
	login login.Planner
	call  *call
	rules [login.Layers]*rule
}

func (p *loginPlanner) plan(c *call, _ store.Mode) {
	p.call = c
	if failed, err := p.login.Plan(c.req.src, &c.keys); err != nil {
		c.addError(ruleError{limit: p.rules[failed].own, err: err})
	}
}

// addOp is the [login.Planner]'s AddOp.
func (p *loginPlanner) addOp(layer login.Layer, key []byte, scope keys.Scope) *store.Op {
	switch limit := p.call.limitOf(p.rules[layer]); {
	case limit.Kind == algo.Unlimited:
	case limit.err != nil:
		p.call.addError(ruleError{limit: limit, err: limit.err})
	case limit.Kind == algo.Blocked:
		p.call.addError(ruleError{limit, key, ErrCostTooHigh})
	case limit.Kind == algo.InFlight:
		p.call.addError(ruleError{limit: limit, err: errLoginSlots})
	default:
		return p.call.addOp(limit, key, scope)
	}
	return nil
}

func (p *loginPlanner) review(c *call) (again bool) {
	if p.login.LosesTrust(c.ops, c.results) {
		c.limits, c.ops = c.limits[:0], c.ops[:0]
		p.login.PlanUnknownDevice()
		return true
	}
	if i := p.login.Conclude(c.ops, c.results); i >= 0 {
		c.challenger = c.limits[i].rule
	}
	return false
}

func (p *loginPlanner) admit(c *call, answer Answer, response headers.Response) Answer {
	if answer.ctx == nil {
		answer.ctx = c.req.Context()
	}
	answer.ctx = p.newAttempt(answer.ctx, c, response)
	return answer
}

// newAttempt takes over an admitted call's charges.
func (p *loginPlanner) newAttempt(ctx context.Context, c *call, response headers.Response) *openAttempt {
	a := &openAttempt{Context: ctx, response: response}
	a.outer, _ = c.req.src.Value(attemptKey{}).(*openAttempt)
	challenged := c.challenger != nil && !c.challenger.DryRun
	a.attempt = Attempt{Allowed: true, Challenge: challenged, TriesLeft: p.login.TriesLeft(c.ops, c.results), open: a}
	a.record(&c.guard.engine, c.ops, c.results, a.changeBuf[:0])
	if len(c.ops) > 0 { // a skipped request was not planned, so the planner still describes an earlier one
		a.success, a.changes = p.login.Admit(a.changes)
	}
	return a
}

// loginFinder shows an operator a login's pairs, devices and challenges.
type loginFinder struct{ *login.Policy }

func (loginFinder) describe(s *Status) { s.Login = true }
