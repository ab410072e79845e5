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
	// given is the account from [Planner.UseAccount], if there is one.
	given identity

	// These describe the current attempt. who.key is empty if it names no account.
	who            identity
	ipKey, pairKey []byte
	// browser is nil if success is to set no cookie.
	browser *device.Browser
	// trustedWait is how long a trusted device must wait to count as one again, or zero.
	trustedWait int64
	steps       []Step
}

// Step is a layer that an attempt is to be charged under, and its key there.
type Step struct {
	Key   []byte
	Layer Layer
	Scope keys.Scope
}

// Plan returns an attempt's steps, whose keys are in b. On an error, it says which layer's key failed.
func (p *Planner) Plan(src request.Source, b *keys.Buffer) (_ []Step, failed Layer, err error) {
	p.browser, p.trustedWait, p.steps = nil, 0, p.steps[:0]
	failed, err = p.readKeys(src, b)
	if err != nil {
		return nil, failed, err
	}
	if p.Issuer != nil && len(p.who.rawKey) > 0 && HasRequest(src) {
		p.browser = p.recognize(src, &p.who)
	}
	if p.browser != nil && p.browser.ID != "" {
		p.planTrustedDevice()
	} else {
		p.planUnknownDevice()
	}
	return p.steps, 0, nil
}

func (p *Planner) planTrustedDevice() {
	p.add(Device, keys.AppendPart(slices.Clip(p.who.key), keys.Device, "", p.browser.ID), keys.SomeClients)
	p.add(Devices, p.who.key, keys.SomeClients)
}

// planUnknownDevice counts a blank account against its address.
func (p *Planner) planUnknownDevice() {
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

func (p *Planner) add(layer Layer, key []byte, scope keys.Scope) {
	if p.rules[layer] != nil {
		p.steps = append(p.steps, Step{key, layer, scope})
	}
}

// Complete finishes the op of a step. Only Site's op is optional: the others stay all or
// nothing even in a dry run, which would otherwise report denials that could not happen.
func (p *Planner) Complete(op *store.Op, layer Layer) {
	op.Optional = layer == Site
	if op.Optional {
		op.MaxWait = 0
	}
	listUnderAccount(&op.Target, layer, p.who.key)
}

// Replan returns the steps of an unknown device if the account's trusted devices have
// used up their shared allowance. It returns nil if the results stand.
func (p *Planner) Replan(ops []store.Op, results []store.Result) []Step {
	last := len(ops) - 1
	if ops[last].Limit.Rule != p.rules[Devices] || results[last].Allowed {
		return nil
	}
	for i := range results {
		p.trustedWait = max(p.trustedWait, results[i].Wait)
	}
	p.steps = p.steps[:0]
	p.planUnknownDevice()
	return p.steps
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
