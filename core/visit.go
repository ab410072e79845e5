package core

import (
	"context"
	"errors"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// visit is one request's passage through a guard. Visits are pooled, so that
// deciding allocates nothing.
type visit struct {
	guard    *Guard
	req      Request
	response headers.Response

	keys keys.Buffer
	// claims has an element for each rule that applies, and rules has that rule.
	claims []store.Claim
	rules  []*rule
	// meters is each of the guard's rules' limit for this request, and tiered
	// says that some limit is not its rule's own.
	meters []*store.Meter
	tiered bool
	// tooCostly is the live rules that could never admit this request.
	tooCostly []excess
	// browser is set on a login with trusted devices.
	browser *device.Browser
	// blank says that a login names no account.
	blank bool

	quota   fields.Quota
	scratch fields.Scratch
}

// excess is a cost that is more than a limit can ever admit.
type excess struct {
	rule  *rule
	meter *store.Meter
	key   []byte
}

func (g *Guard) newVisit() *visit {
	return &visit{
		guard:  g,
		keys:   keys.Buffer{Warn: g.warnOfPeer},
		claims: make([]store.Claim, 0, len(g.rules)),
		meters: make([]*store.Meter, len(g.rules)),
	}
}

func (v *visit) clear() {
	v.response, v.browser = nil, nil
	v.claims, v.rules, v.tooCostly, v.tiered = v.claims[:0], v.rules[:0], nil, false
	v.keys.Clear()
}

// check is the whole of a request: claim, decide, wait, answer.
func (v *visit) check() Answer {
	g := v.guard
	if g.skip != nil && g.skip(v.req) {
		return v.wave()
	}
	if g.plain && !g.observed() {
		return v.checkPlain()
	}
	if failed, err := v.claimAll(); err != nil {
		return v.refuse(failed, err)
	}
	if v.tooCostly != nil {
		return v.denyForGood()
	}
	if len(v.claims) == 0 {
		return v.wave()
	}

	ctx := context.Background()
	if g.needsContext { // on fiber, it is dear
		ctx = v.req.Context()
	}
	if err := g.ledger.Decide(ctx, v.claims, store.Charge); err != nil {
		return v.unavailable(err)
	}
	if !store.Admitted(v.claims) {
		return v.deny()
	}
	if c := v.queued(); c != nil {
		if err := g.awaitTurn(v.req.Context(), c); err != nil {
			return v.unavailable(err)
		}
		v.age(c.Verdict.Wait)
	}
	return v.admit(ctx)
}

// claimAll says, on an error, which rule could not be applied.
func (v *visit) claimAll() (*rule, error) {
	g := v.guard
	if g.login {
		return v.claimLogin()
	}
	for i := range g.rules {
		r := &g.rules[i]
		if err := v.claim(i); err != nil && !r.DryRun {
			return r, err
		} else if err != nil {
			v.failed(r, err)
		}
	}
	return nil, nil
}

// claim adds what the request asks of rule i, if that applies.
func (v *visit) claim(i int) error {
	r := &v.guard.rules[i]
	v.meters[i] = r.stored.Own
	if r.Skip != nil && r.Skip(v.req) {
		return nil
	}
	meter := v.guard.meterFor(r, v.req)
	v.meters[i] = meter
	v.tiered = v.tiered || meter != r.stored.Own && !r.DryRun
	if meter.Local == nil {
		return nil // unlimited
	}
	key, crowd, err := v.keyFor(r)
	if err != nil {
		return err
	}
	cost := 1
	if r.Cost != nil {
		cost = r.Cost(v.req)
	}
	switch err := checkCost(int64(cost), meter); {
	case err == nil:
		c := v.add(r, meter, cost)
		c.Key, c.Crowd = key, crowd
	case !errors.Is(err, ErrCostTooHigh):
		return err
	case r.DryRun:
		v.reportExcess(excess{r, meter, key}, false)
	default:
		v.tooCostly = append(v.tooCostly, excess{r, meter, key})
	}
	return nil
}

// add starts a claim, whose key is still to be set.
func (v *visit) add(r *rule, meter *store.Meter, cost int) *store.Claim {
	var wait int64
	if meter.Spec.Kind == algo.LeakyBucket && v.mayQueue(r) {
		wait = int64(min(v.guard.maxWait, patience(v.req.Context())))
	}
	v.claims = v.claims[:len(v.claims)+1]
	c := &v.claims[len(v.claims)-1]
	*c = store.Claim{}
	c.Meter, c.Cost, c.Patience, c.DryRun = meter, int64(cost), wait, r.DryRun
	v.rules = append(v.rules, r)
	return c
}

// keyFor reads a rule's key, once for all the rules that share it.
func (v *visit) keyFor(r *rule) (key []byte, crowd int, err error) {
	for i, earlier := range v.rules {
		if earlier.key == r.key {
			return v.claims[i].Key, v.claims[i].Crowd, nil
		}
	}
	if key, err = v.read(r.key); err != nil || len(key) > 0 {
		return key, r.key.Crowd, err
	}
	key, err = v.read(v.guard.address)
	return key, keys.OneClient, err
}

func (v *visit) read(def *keys.Def[Source]) ([]byte, error) {
	start := len(v.keys.Bytes)
	err := def.Read(v.req.src, &v.keys)
	return v.keys.Bytes[start:], err
}

// mayQueue keeps a request in one queue at most, even if LimitFor offers more:
// the second would pace its arrival, not its start.
func (v *visit) mayQueue(r *rule) bool {
	if r.DryRun || r == v.guard.queue {
		return true
	}
	for i := range v.claims {
		if c := &v.claims[i]; c.Patience > 0 && !c.DryRun {
			return false
		}
	}
	return v.guard.queue == nil
}

// queued returns the claim that makes an admitted request wait, if any does.
func (v *visit) queued() *store.Claim {
	for i := range v.claims {
		if c := &v.claims[i]; c.Verdict.Wait > 0 && !c.DryRun {
			return c
		}
	}
	return nil
}

// age brings the claims' standings up to the end of a wait.
func (v *visit) age(waited int64) {
	for i := range v.claims {
		c := &v.claims[i]
		c.Now, c.Verdict.Reset = c.Now+waited, max(c.Verdict.Reset-waited, 0)
	}
}
