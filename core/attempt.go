package core

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// claimLogin adds what a login attempt asks of each layer, and what success
// will do to it. On an error, it says which rule's key failed.
func (v *visit) claimLogin() (*rule, error) {
	rules, start := v.guard.rules, len(v.keys.Bytes)
	ip, _, err := v.keyFor(&rules[perIP])
	if err != nil {
		return &rules[perIP], err
	}
	account, err := v.read(rules[perAccount].key)
	if err != nil {
		return &rules[perAccount], err
	}
	pair := v.keys.Bytes[start:]
	add := func(layer int, key, group []byte, crowd int, onSuccess store.Amendment) {
		if r := &rules[layer]; !r.Limit.unlimited() {
			c := v.add(r, r.stored.Own, 1)
			c.Key, c.Group, c.Crowd, c.Amendment = key, group, crowd, onSuccess
		}
	}

	add(perIP, ip, nil, keys.OneClient, store.Refund)
	if v.blank = len(account) == 0; v.blank {
		add(perPair, ip, nil, keys.OneClient, store.Refund)
		add(perAccount, ip, nil, keys.OneClient, store.Refund)
		return nil, nil
	}
	if err := v.recognize(); err != nil {
		return &rules[perAccount], err
	}
	if v.browser != nil && v.browser.ID != "" {
		add(perDevice, keys.AppendPart(slices.Clip(account), keys.Device, "", v.browser.ID), nil, keys.SomeClients, store.Reset)
		return nil, nil
	}
	add(perPair, pair, account, keys.SomeClients, store.Reset)
	add(perAccount, account, nil, keys.SomeClients, store.Refund)
	return nil, nil
}

// recognize goes by the account's exact spelling, since an application may hold
// two accounts that the normaliser merges.
func (v *visit) recognize() error {
	g := v.guard
	if g.devices == nil {
		return nil
	}
	v.keys.AsSpelt = true
	spelt, err := v.read(g.rules[perAccount].key)
	v.keys.AsSpelt = false
	v.browser = g.devices.Recognize(v.req.src, spelt, g.now())
	return err
}

// attempt is the context of an admitted login, until its handler reports success.
type attempt struct {
	context.Context
	guard   *Guard
	browser *device.Browser
	charges [3]charge
	keys    []byte // the charges' keys and groups, one after another
	blank   bool
	settled atomic.Bool
}

// charge is what undoing a claim takes. A visit's claims are reused, and much larger.
type charge struct {
	meter      *store.Meter
	receipt    int64
	key, group int32 // lengths
	amendment  store.Amendment
	decider    store.Decider
}

type attemptKey struct{}

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func (v *visit) newAttempt(ctx context.Context) *attempt {
	size := 0
	for i := range v.claims {
		size += len(v.claims[i].Key) + len(v.claims[i].Group)
	}
	a := &attempt{Context: ctx, guard: v.guard, browser: v.browser, blank: v.blank, keys: make([]byte, 0, size)}
	for i := range v.claims {
		c := &v.claims[i]
		a.keys = append(append(a.keys, c.Key...), c.Group...)
		a.charges[i] = charge{c.Meter, c.Receipt, int32(len(c.Key)), int32(len(c.Group)), c.Amendment, c.Decider}
		if c.Amendment != store.Reset {
			a.charges[i].amendment = c.Undo()
		}
		if spec := c.Meter.Spec; spec.Kind.IsBucket() && c.Undo() == store.Refund {
			// Other refunds may have moved this unit to the front of the bucket.
			a.charges[i].receipt = min(c.Receipt, c.Now+(spec.Per+spec.N-1)/spec.N)
		}
	}
	return a
}

// Succeeded settles the login attempt that ctx belongs to, and returns the value
// of a Set-Cookie field, or "". It does nothing the second time, or outside a
// login guard. Adapters call it; a handler calls its adapter's Succeeded.
func Succeeded(ctx context.Context) (cookie string) {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok || a.settled.Swap(true) {
		return ""
	}
	cookie = Succeeded(a.Context) // an outer login guard's
	if a.blank {
		a.guard.rules[perAccount].warning.Do(func() {
			a.guard.log(slog.LevelWarn, "a login succeeded with no account, so accounts are not protected; check the field given to keyfunc.Account")
		})
	}
	// The store reports its own failures, and the attempt then only stays charged.
	_ = a.guard.ledger.Amend(context.WithoutCancel(ctx), a.claims())
	if a.browser != nil {
		cookie = a.browser.Trust(a.guard.now())
	}
	return cookie
}

func (a *attempt) claims() []store.Claim {
	claims, rest := make([]store.Claim, 0, len(a.charges)), a.keys
	for _, c := range a.charges {
		if c.meter != nil {
			claims = append(claims, store.Claim{
				Meter: c.meter, Key: rest[:c.key], Group: rest[c.key : c.key+c.group],
				Cost: 1, Amendment: c.amendment, Receipt: c.receipt, Decider: c.decider,
			})
			rest = rest[c.key+c.group:]
		}
	}
	return claims
}
