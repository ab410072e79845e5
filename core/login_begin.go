package core

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/account"
	"github.com/weir-go/weir/internal/keys"
)

var (
	errNotALogin     = errors.New("weir: Begin needs a guard from NewLoginGuard")
	errBlankAccount  = errors.New("weir: Begin was given a blank account")
	errLongAccount   = errors.New("weir: Begin was given an account of over 8 KiB")
	errJoinedAccount = errors.New("weir: Begin cannot make Login.Account's key from one string; leave that key out, and join the parts yourself")
	errLoginSlots    = errors.New("weir: a login's limits count guesses, so PerIPFor must not return InFlight")
)

// Begin charges a login attempt at an account from an address, before its password
// is checked. Over HTTP, call the adapter's Begin, which also knows trusted devices.
//
// The account is keyed as [Client].Account is, on the same counts as the middleware's.
// For a user who does not exist, pass the name that was typed. A denial is not an error.
// An account that is blank or over 8 KiB is, and so is a store that fails closed; the
// attempt is then not allowed. [WithSkip] does not apply, since there is no request to pick.
func (g *Guard) Begin(ctx context.Context, addr netip.Addr, account string) (*Attempt, error) {
	return g.BeginRequest(Request{addressSource{ctx, keys.Plain(addr)}}, nil, account)
}

// BeginRequest is [Guard.Begin] for a request. Adapters call it. Success sets the
// device cookie on response.
func (g *Guard) BeginRequest(req Request, response headers.Response, account string) (*Attempt, error) {
	if g == nil || g.family == nil || !g.login {
		return new(Attempt), errNotALogin
	}
	c := g.calls.Get().(*call)
	p, pooled := c.planner.(*loginPlanner), c.req
	c.req = req
	attempt, err := p.attempt(c, response, account)
	c.req, p.begun = pooled, identity{}
	c.keys.Clear()
	g.calls.Put(c)
	return attempt, err
}

func (p *loginPlanner) attempt(c *call, response headers.Response, account string) (*Attempt, error) {
	if err := p.begin(account); err != nil {
		return new(Attempt), err
	}
	defer c.refundIfAbandoned()
	out := c.run()
	switch c.notify(out); out.verdict {
	case admitted:
		open := p.open(c.req.Context(), c, response)
		c.charged = false
		return &open.attempt, nil
	case denied:
		return &Attempt{RetryAfter: time.Duration(c.results[out.decisive].Wait)}, nil
	case tooCostly:
		return new(Attempt), nil
	default:
		return new(Attempt), out.fault.err
	}
}

// begin has the next plan use an account that the application has resolved.
func (p *loginPlanner) begin(name string) error {
	if len(name) > account.MaxName {
		return errLongAccount
	}
	key, client := p.account.key, keys.Client{Account: name}
	found := key.Find(client)
	normalisedAway := len(found) == 0 && key.Raw != nil && key.ReadPartial == nil
	switch {
	case strings.TrimSpace(name) == "" || normalisedAway:
		return errBlankAccount
	case len(found) == 0 || !keys.IsSingle(found[0]):
		return errJoinedAccount
	}
	p.begun = identity{key: found[0], name: strings.Clone(name), rawKey: found[0]}
	if key.Raw != nil {
		p.begun.rawKey = key.Raw.Find(client)[0]
	}
	return nil
}

// readAddress reads the IP key. An address that was given to Begin is the client's, whichever proxies are trusted.
func (p *loginPlanner) readAddress(c *call) (key []byte, err error) {
	given, ok := c.req.src.(addressSource)
	if !ok {
		key, _, err = c.keyFor(p.ip)
		return key, err
	}
	if found := p.ip.key.Find(keys.Client{Address: given.addr.String()}); len(found) > 0 {
		c.keys.Bytes = append(c.keys.Bytes, found[0]...)
	} else {
		c.keys.Bytes = keys.AppendAddress(c.keys.Bytes, given.addr, keys.DefaultIPv6Bits)
	}
	return c.keys.Bytes, nil
}

// addressOf returns the whole address of a request's client.
func addressOf(r Request, key *keys.Def) netip.Addr {
	if r.addressOnly() || key.IP == nil {
		return r.Peer()
	}
	return key.IP.Address(r.src)
}

// addressOnly reports whether r stands for a call of [Guard.Begin], which has no HTTP request.
func (r Request) addressOnly() bool {
	_, ok := r.src.(addressSource)
	return ok
}

// addressSource stands for a request when there is only an address.
type addressSource struct {
	ctx  context.Context
	addr netip.Addr
}

func (s addressSource) Context() context.Context           { return s.ctx }
func (s addressSource) Peer() netip.Addr                   { return s.addr }
func (s addressSource) Value(key any) any                  { return s.ctx.Value(key) }
func (addressSource) Method() string                       { return "" }
func (addressSource) Host() string                         { return "" }
func (addressSource) Path() string                         { return "" }
func (addressSource) RawQuery() string                     { return "" }
func (addressSource) Route() string                        { return "" }
func (addressSource) HeaderLine(string, int) (string, int) { return "", 0 }
func (addressSource) PeekBody(int) ([]byte, error)         { return nil, nil }
func (addressSource) ParsedForm() url.Values               { return nil }
func (addressSource) Borrowed() bool                       { return false }
