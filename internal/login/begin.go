package login

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weir-go/weir/internal/account"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
)

var (
	errBlankAccount  = errors.New("weir: Begin was given a blank account")
	errLongAccount   = errors.New("weir: Begin was given an account of over 8 KiB")
	errJoinedAccount = errors.New("weir: Begin cannot make Login.Account's key from one string; leave that key out, and join the parts yourself")
)

// UseAccount makes Plan take this account in place of reading the request's, until [Planner.ForgetAccount].
func (p *Planner) UseAccount(name string) error {
	if len(name) > account.MaxName {
		return errLongAccount
	}
	key, client := p.Keys[Account], keys.Client{Account: name}
	found := key.Find(client)
	normalisedAway := len(found) == 0 && key.Raw != nil && key.ReadPartial == nil
	switch {
	case strings.TrimSpace(name) == "" || normalisedAway:
		return errBlankAccount
	case len(found) == 0 || !keys.IsSingle(found[0]):
		return errJoinedAccount
	}
	p.given = identity{key: found[0], name: strings.Clone(name), rawKey: found[0]}
	if key.Raw != nil {
		p.given.rawKey = key.Raw.Find(client)[0]
	}
	return nil
}

// ForgetAccount makes Plan read the account from the request again.
func (p *Planner) ForgetAccount() { p.given = identity{} }

// WithoutRequest is the source of an attempt that did not come over HTTP, and has only an address.
func WithoutRequest(ctx context.Context, addr netip.Addr) request.Source {
	return addressSource{ctx, keys.Plain(addr)}
}

// HasRequest reports whether src is a real request, and not from [WithoutRequest].
func HasRequest(src request.Source) bool {
	_, addressOnly := src.(addressSource)
	return !addressOnly
}

// ClientAddress returns the whole address of an attempt's client, of which the IP key may hold only a network.
func ClientAddress(src request.Source, ip *keys.Def) netip.Addr {
	if !HasRequest(src) || ip.IP == nil {
		return keys.Plain(src.Peer())
	}
	return ip.IP.Address(src)
}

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
