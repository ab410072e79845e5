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
	// next becomes the next attempt that is admitted. It is made beforehand, since its run starts before the store is asked.
	next *openAttempt
	// seen says that the end of the request will be known, and askedAgain that the store is deciding a denial anew.
	seen, askedAgain bool
}

func (p *loginPlanner) plan(c *call, mode store.Mode) {
	p.call, p.askedAgain = c, false
	if failed, err := p.login.Plan(c.req.src, &c.keys); err != nil {
		c.addError(ruleError{limit: p.rules[failed].own, err: err})
		return
	}
	if p.appliedAlready(c) {
		c.limits, c.ops, c.errors, c.repeats = c.limits[:0], c.ops[:0], c.errors[:0], true
		return
	}
	if mode == store.Charge && p.login.Penalizes {
		c.mode = store.ChargeOnly // a strike must wait until it is known that no running attempt could undo the denial
	}
	p.seen = p.seen || c.id.Known()
	p.ask(c)
}

// appliedAlready reports whether the request has met this guard as middleware, and holds an unused attempt at the same account.
func (p *loginPlanner) appliedAlready(c *call) bool {
	for v := c.outer; v != nil; v = v.Outer {
		if a := v.Data.attempt; a != nil && a.isFor(c.guard, p.login.Account()) && a.use.Load() == unused {
			return true
		}
	}
	return false
}

// ask is called each time that the store is about to decide the call's ops.
func (p *loginPlanner) ask(c *call) {
	if p.seen && len(c.ops) > 0 && len(c.errors) == 0 {
		p.login.Ask(&p.spare().run, c.ops)
	} else {
		p.login.Ask(nil, c.ops)
	}
}

func (p *loginPlanner) spare() *openAttempt {
	if p.next == nil {
		p.next = new(openAttempt)
	}
	return p.next
}

func (p *loginPlanner) end() {
	if p.seen && p.next != nil { // the attempt was not admitted
		p.login.Running.End(&p.next.run, false)
		p.next.run.Until = nil
	}
	p.seen = false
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
		p.ask(c)
		return true
	}
	strike, stale := p.login.Heard(c.ops, c.results)
	if (strike || stale) && c.mode.Charges() && !p.askedAgain {
		p.askedAgain = true
		if strike {
			c.mode = store.Charge
		}
		p.ask(c)
		return true
	}
	if i := p.login.Conclude(c.ops, c.results); i >= 0 {
		c.challenger = c.limits[i].rule
	}
	return false
}

func (p *loginPlanner) admit(c *call, answer Answer, response headers.Response) (Answer, *link) {
	if c.repeats {
		return answer, nil
	}
	if answer.ctx == nil {
		answer.ctx = c.req.Context()
	}
	a := p.newAttempt(answer.ctx, c, response)
	answer.ctx = &a.link
	return answer, &a.link
}

// newAttempt takes over an admitted call's charges.
func (p *loginPlanner) newAttempt(ctx context.Context, c *call, response headers.Response) *openAttempt {
	a := p.spare()
	p.next = nil
	a.Context, a.attempt, a.response = ctx, a, response
	a.outer, a.sameRequest = c.nearestLink()
	a.around = a.outer
	challenged := c.challenger != nil && !c.challenger.DryRun
	a.public = Attempt{Allowed: true, Challenge: challenged, TriesLeft: p.login.TriesLeft(c.ops, c.results), open: a}
	a.record(&c.guard.engine, c.ops, c.results, a.changeBuf[:0])
	if len(c.ops) > 0 { // a skipped request was not planned, so the planner still describes an earlier one
		a.running, a.account = &p.login.Running, p.login.Account()
		a.success, a.changes = p.login.Admit(a.changes)
	}
	return a
}

// loginFinder shows an operator a login's pairs, devices and challenges.
type loginFinder struct{ *login.Policy }

func (loginFinder) describe(s *Status) { s.Login = true }
