package core

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/store"
)

// Attempt is one try at a login. It is charged before the password is checked,
// and stays charged unless Succeeded or Cancel is called. Only the first of those
// counts. Both reach the login guards around this one, and do nothing on nil or
// on an attempt that was denied.
type Attempt struct {
	Allowed bool
	// Challenge says that the client must first prove to be a person: see [Challenge].
	// If it has not, call Cancel and show it the challenge. Verify its answer before
	// Begin, since the attempt counts against the account's owner until it is canceled.
	Challenge bool
	// RetryAfter is the wait of an attempt that is denied.
	RetryAfter time.Duration
	// TriesLeft is what this address, or trusted device, has left at this account
	// if this attempt fails; Cancel and Succeeded do not update it. It tells nothing of
	// other people's attempts. It is huge if PerPair is unlimited or the request was skipped.
	TriesLeft int

	// open is nil if the attempt was denied.
	open *openAttempt
}

// openAttempt is an admitted attempt's charges. Behind middleware it is also the handler's context.
type openAttempt struct {
	context.Context
	reservation
	attempt Attempt
	layers  *layers
	outer   *openAttempt
	buf     [3]store.Adjustment
	// resets has a bit for each change that success turns from a refund into a reset.
	resets    uint8
	noAccount bool
	// device is nil if success sets no cookie.
	device *deviceCookie
}

// deviceCookie is what success needs to trust a browser.
type deviceCookie struct {
	browser *device.Browser
	account string
	response headers.Response
	// unsent is the value of Set-Cookie, from success until it is taken.
	unsent atomic.Pointer[string]
}

type attemptKey struct{}

func (a *openAttempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// AttemptFrom returns the attempt that the nearest login middleware made for the
// request that ctx belongs to, or nil.
func AttemptFrom(ctx context.Context) *Attempt {
	if a, ok := ctx.Value(attemptKey{}).(*openAttempt); ok {
		return &a.attempt
	}
	return nil
}

func (p *loginPlanner) admit(c *call, answer Answer, response headers.Response) Answer {
	if answer.ctx == nil {
		answer.ctx = c.req.Context()
	}
	answer.ctx = p.open(answer.ctx, c, response)
	return answer
}

// open makes an admitted call's attempt.
func (p *loginPlanner) open(ctx context.Context, c *call, response headers.Response) *openAttempt {
	a := &openAttempt{Context: ctx, layers: p.layers}
	a.outer, _ = c.req.src.Value(attemptKey{}).(*openAttempt)
	a.attempt = Attempt{Allowed: true, Challenge: c.challenger != nil && !p.config.DryRun, TriesLeft: math.MaxInt, open: a}
	a.open(&c.guard.engine, c.ops, c.results, a.buf[:0])
	if len(c.ops) == 0 {
		return a // it was skipped, so the planner's fields are another request's
	}
	a.noAccount = len(p.who.key) == 0
	for i := range c.ops {
		layer := c.limits[i].rule
		if layer == p.pair || layer == p.device {
			a.attempt.TriesLeft = int(c.results[i].Remaining)
		}
		if !a.noAccount && (layer == p.pair || layer == p.device || layer == p.inARow) {
			a.resets |= 1 << i
		}
	}
	if p.inARow != nil && !p.inARow.own.Stateless() && c.indexOf(p.device) >= 0 { // it was not charged, but success resets it
		a.resets |= 1 << len(a.changes)
		a.changes = append(a.changes, store.Adjustment{
			Target:    store.Target{Limit: p.inARow.own.Limit, Key: bytes.Clone(p.who.key)},
			DecidedBy: c.results[len(c.ops)-1].DecidedBy, // in an outage, the count to reset is in memory
		})
	}
	if p.browser != nil {
		a.device = &deviceCookie{browser: p.browser, account: p.who.name, response: response}
	}
	return a
}

// Succeeded reports that the password was right. Over HTTP it also sets the device
// cookie, so call it in the handler, before the response is written.
func (a *Attempt) Succeeded() {
	if a == nil {
		return
	}
	a.open.succeed()
	for open := a.open; open != nil; open = open.outer {
		if d := open.device; d != nil && d.response != nil {
			if cookie := d.unsent.Swap(nil); cookie != nil {
				d.response.Add("Set-Cookie", *cookie)
			}
		}
	}
}

// Cancel reports that no password was checked, as when a challenge was not met or
// the user directory is down. It gives back this attempt's charges, and nothing else.
func (a *Attempt) Cancel() {
	if a == nil {
		return
	}
	for open := a.open; open != nil && open.close(); open = open.outer {
		_ = open.apply(open.Context) // after a failure, the attempt only stays charged
	}
}

// Succeeded is [Attempt.Succeeded] for the attempt that ctx belongs to, but it returns the
// value of a Set-Cookie field, or "". Adapters call it; a handler calls its adapter's Succeeded.
func Succeeded(ctx context.Context) (cookie string) {
	a, _ := ctx.Value(attemptKey{}).(*openAttempt)
	for a.succeed(); a != nil && cookie == ""; a = a.outer {
		if a.device != nil {
			if unsent := a.device.unsent.Swap(nil); unsent != nil {
				cookie = *unsent
			}
		}
	}
	return cookie
}

func (a *openAttempt) succeed() {
	if a == nil || !a.close() {
		return
	}
	a.outer.succeed()
	if a.noAccount {
		a.layers.account.warning.Do(func() {
			a.engine.log(slog.LevelWarn, "a login succeeded with no account, so accounts are not protected; check the field given to keyfunc.Account")
		})
	}
	for i := range a.changes {
		if a.resets&(1<<i) != 0 {
			a.changes[i].Kind = store.Reset
		}
	}
	_ = a.apply(a.Context) // after a failure, the attempt only stays charged
	if d := a.device; d != nil {
		// The stamp is asked for afresh, since the handler may have changed the password.
		if stamp, ok := a.layers.stamp(a.Context, a.engine, d.account); ok {
			cookie := d.browser.Trust(stamp, a.engine.now())
			d.unsent.Store(&cookie)
		}
	}
}
