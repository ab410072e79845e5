package login

import (
	"slices"

	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/store"
)

// Planner chooses the layers of one attempt at a time. It reuses its memory for the next.
type Planner struct {
	*Policy
	// AddOp gives the attempt an op under a layer, and returns it. It returns nil if the layer's limit needs no store.
	AddOp func(layer Layer, key []byte, scope keys.Scope) *store.Op
	// given is the account from [Planner.UseAccount], if there is one.
	given identity

	// These describe the current attempt. who.key is empty if it names no account.
	who            identity
	ipKey, pairKey []byte
	// browser is nil if success is to set no cookie.
	browser *device.Browser
	// trustedWait is set if the device has lost its trust, to how long it must wait to have that back.
	trustedWait int64
	// run and undone are from [Planner.Ask].
	run    *Run
	undone uint64
}

// Plan adds an attempt's ops, whose keys are in b. On an error, it says which layer's key failed.
func (p *Planner) Plan(src request.Source, b *keys.Buffer) (failed Layer, err error) {
	p.browser, p.trustedWait = nil, 0
	failed, err = p.readKeys(src, b)
	if err != nil {
		return failed, err
	}
	if p.Issuer != nil && len(p.who.rawKey) > 0 && HasRequest(src) {
		p.browser = p.recognize(src, &p.who)
	}
	if p.browser != nil && p.browser.ID != "" {
		p.planTrustedDevice()
	} else {
		p.PlanUnknownDevice()
	}
	return 0, nil
}

// recognize reads the request's cookie. It returns nil if the account's stamp is
// unavailable, since the device can then be neither checked nor trusted.
func (p *Policy) recognize(src request.Source, who *identity) *device.Browser {
	browser := p.Issuer.Read(src, who.rawKey, p.Now())
	if browser.HasTokens() {
		stamp, ok := p.stampOf(src.Context(), who.name)
		if !ok {
			return nil
		}
		browser.Recognize(stamp)
	}
	return browser
}

func (p *Planner) planTrustedDevice() {
	p.add(Device, keys.AppendPart(slices.Clip(p.who.key), keys.Device, "", p.browser.ID), keys.SomeClients)
	p.add(Devices, p.who.key, keys.SomeClients)
}

// PlanUnknownDevice adds the ops of a device that is not trusted. A blank account is counted against its address.
func (p *Planner) PlanUnknownDevice() {
	p.add(IP, p.ipKey, keys.OneClient)
	if len(p.who.key) == 0 {
		p.add(Pair, p.ipKey, keys.OneClient)
		p.add(Account, p.ipKey, keys.OneClient)
	} else {
		p.add(Pair, p.pairKey, keys.SomeClients)
		p.add(Account, p.who.key, keys.SomeClients)
		p.add(InARow, p.who.key, keys.SomeClients)
	}
	p.add(Site, keys.EverybodyKey, keys.AllClients)
}

// add makes only Site's op optional. The others stay all or nothing even in a dry
// run, which would otherwise report denials that could not happen.
func (p *Planner) add(layer Layer, key []byte, scope keys.Scope) {
	if p.rules[layer] == nil {
		return
	}
	if op := p.AddOp(layer, key, scope); op != nil {
		op.Optional = layer == Site
		if op.Optional {
			op.MaxWait = 0
		}
		listUnderAccount(&op.Target, layer, p.who.key)
	}
}

// LosesTrust reports whether the account's trusted devices have used up their shared
// allowance. The attempt must then be decided again, as an unknown device's.
func (p *Planner) LosesTrust(ops []store.Op, results []store.Result) bool {
	last := len(ops) - 1
	if ops[last].Limit.Rule != p.rules[Devices] || results[last].Allowed {
		return false
	}
	for i := range results {
		p.trustedWait = max(p.trustedWait, results[i].Wait)
	}
	return true
}

// Conclude returns the index of the first result that calls for a challenge, or -1. It also
// edits the results, so that Site admits and no wait is longer than the client needs.
func (p *Planner) Conclude(ops []store.Op, results []store.Result) (challenger int) {
	challenger = -1
	admitted := store.Admitted(ops, results)
	for i := range ops {
		r := &results[i]
		if admitted && challenger < 0 && p.challenges(ops[i].Limit, r) {
			challenger = i
		}
		if ops[i].Optional {
			r.Allowed, r.Wait = true, 0 // Site never denies
		} else if !r.Allowed && p.trustedWait > 0 {
			r.Wait = min(r.Wait, p.trustedWait) // by then the device is trusted again, and out of this layer
		}
	}
	return challenger
}

// challenges reports whether one result of an admitted attempt calls for a challenge.
func (p *Policy) challenges(limit *store.Limit, r *store.Result) bool {
	layer := p.layerOf(limit)
	if layer == Site {
		return !r.Allowed
	}
	earlier := limit.Capacity - r.Remaining - 1 // the attempts that stood before this one was charged
	return p.ChallengeAfter[layer] > 0 && earlier >= p.ChallengeAfter[layer]
}
