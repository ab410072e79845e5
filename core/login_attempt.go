package core

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/login"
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

	// open holds the attempt's charges. It is nil if the attempt was denied.
	open *openAttempt
}

// openAttempt is an admitted attempt, until it succeeds or is canceled. Behind middleware
// it is also the handler's context, through which [AttemptFrom] finds it.
type openAttempt struct {
	context.Context
	reservation
	attempt Attempt
	success login.Success
	// outer is the attempt of the nearest login middleware around this one.
	outer *openAttempt
	// response may be nil. cookie is the Set-Cookie value that success made, until it is sent.
	response headers.Response
	cookie   atomic.Pointer[string]
	// changeBuf spares the three default layers an allocation.
	changeBuf [3]store.Adjustment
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

// Begin charges a login attempt at an account from an address, before its password
// is checked. Over HTTP, call the adapter's Begin, which also knows trusted devices.
//
// The account is keyed as [Client].Account is, on the same counts as the middleware's.
// For a user who does not exist, pass the name that was typed. A denial is not an error.
// An account that is blank or over 8 KiB is, and so is a store that fails closed; the
// attempt is then not allowed. [WithSkip] does not apply, since there is no request to pick.
func (g *Guard) Begin(ctx context.Context, addr netip.Addr, account string) (*Attempt, error) {
	return g.BeginRequest(Request{login.WithoutRequest(ctx, addr)}, nil, account)
}

var errNotALogin = errors.New("weir: Begin needs a guard from NewLoginGuard")

// BeginRequest is [Guard.Begin] for a request. Adapters call it. Success sets the
// device cookie on response.
func (g *Guard) BeginRequest(req Request, response headers.Response, account string) (*Attempt, error) {
	if g == nil || g.family == nil {
		return new(Attempt), errNotALogin
	}
	c := g.calls.Get().(*call)
	p, ok := c.planner.(*loginPlanner)
	if !ok {
		return new(Attempt), errNotALogin
	}
	pooled := c.req // kept, since Start reuses the memory of its source
	c.req = req
	attempt, err := p.begin(c, response, account)
	c.req = pooled
	p.login.ForgetAccount()
	c.keys.Clear()
	g.calls.Put(c)
	return attempt, err
}

// begin is [call.answer] for Begin, which returns an attempt and writes no response.
func (p *loginPlanner) begin(c *call, response headers.Response, account string) (*Attempt, error) {
	if err := p.login.UseAccount(account); err != nil {
		return new(Attempt), err
	}
	defer c.refundIfAbandoned()
	out := c.run()
	c.notify(out)
	switch out.verdict {
	case admitted:
		open := p.newAttempt(c.req.Context(), c, response)
		c.charged = false
		return &open.attempt, nil
	case denied:
		return &Attempt{RetryAfter: time.Duration(c.results[out.decisive].Wait)}, nil
	case tooCostly: // a layer is Blocked
		return new(Attempt), nil
	default:
		return new(Attempt), out.cause.err
	}
}

// Succeeded reports that the password was right. Over HTTP it also sets the device
// cookie, so call it in the handler, before the response is written.
func (a *Attempt) Succeeded() {
	if a == nil {
		return
	}
	a.open.succeed()
	for open := a.open; open != nil; open = open.outer {
		if open.response == nil {
			continue
		}
		if cookie := open.cookie.Swap(nil); cookie != nil {
			open.response.Add("Set-Cookie", *cookie)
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
	nearest, _ := ctx.Value(attemptKey{}).(*openAttempt)
	nearest.succeed()
	for open := nearest; open != nil; open = open.outer {
		if cookie := open.cookie.Swap(nil); cookie != nil {
			return *cookie
		}
	}
	return ""
}

// succeed ends this attempt and those around it, and makes their cookies.
func (a *openAttempt) succeed() {
	if a == nil || !a.close() {
		return
	}
	a.outer.succeed()
	a.success.Reset(a.changes)
	_ = a.apply(a.Context) // after a failure, the attempt only stays charged
	if value := a.success.Cookie(a.Context); value != "" {
		cookie := value // so that only a cookie allocates
		a.cookie.Store(&cookie)
	}
}
