package core

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/record"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/store"
)

// Identity tells a request from all others that are in progress, so that a rule is applied to it
// once. Only the authors of adapters need it. Give a [Source] the method Identity() core.Identity,
// and call [Answer.Leave]. A request with no identity is charged by every guard that it meets.
type Identity struct {
	// Response is a map or a pointer that is this request's alone until it ends, such as its
	// response's header. With nil, the request has no identity.
	Response any
	// Header is a map or a pointer that a clone of the request would not share. It may be nil.
	Header any
	// Target is what the client asked for, which a rewrite leaves alone, and Path is what is
	// being routed now. They tell a sub-request that shares Response, and may be empty.
	Target, Path string
	// Serial tells apart the requests for which a server reuses Response.
	Serial uint64
}

// identify leaves id alone if src has no identity.
func identify(id *record.ID, src Source) {
	if s, ok := src.(interface{ Identity() Identity }); ok {
		identity := s.Identity()
		id.Set((*record.Identity)(&identity))
	}
}

// visit is one guard's part of a request's record. Visits are pooled.
type visit = record.Visit[notes]

var (
	visits    record.Table[notes]
	visitPool = sync.Pool{New: func() any { return new(visit) }}
)

// notes is what a guard that has admitted a request tells the guards inside it.
type notes struct {
	guard *Guard
	// charges is empty for a login, whose charges are its attempt's. keys holds their keys, and any copy of the path.
	charges []charge
	keys    []byte
	shown   shown
	// held is the nearest link that this guard or one around it has made for the request, or nil.
	held *link
	// attempt is the one that this guard made, and begun the latest from Begin, while this was the innermost guard.
	attempt *openAttempt
	begun   atomic.Pointer[openAttempt]
	// refunds is due when the request leaves, since a guard further in has stopped it,
	// unless served says that the handler went on to another that was admitted.
	refunds   []store.Adjustment
	refundCtx context.Context
	served    atomic.Bool
}

// charge is a rule's answer to an admitted request.
type charge struct {
	limit  *ruleLimit
	key    []byte
	cost   int64
	scope  keys.Scope
	result store.Result
}

func (ch *charge) op() store.Op {
	return store.Op{Target: store.Target{Limit: ch.limit.Limit, Key: ch.key}, Cost: ch.cost, Scope: ch.scope, Optional: ch.limit.rule.DryRun}
}

// link is the part of a record that a handler reaches through its context, and so is never reused. A
// settlement or an attempt begins with one. Unlike visits, links lead on into the request around a sub-request.
type link struct {
	context.Context
	outer *link
	// sameRequest says that outer is known to be this request's.
	sameRequest bool
	// One of these is set.
	settlement *settlement
	attempt    *openAttempt
}

type linkKey struct{}

func (l *link) Value(key any) any {
	if key == (linkKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// linkFrom returns the nearest link of the request that ctx belongs to, or nil.
func linkFrom(ctx context.Context) *link {
	l, _ := request.Value(ctx, linkKey{}).(*link)
	return l
}

// nearestLink returns that of the guards around the call, or nil.
func (c *call) nearestLink() (l *link, sameRequest bool) {
	if c.outer != nil && c.outer.Data.held != nil {
		return c.outer.Data.held, true
	}
	l, _ = c.req.src.Value(linkKey{}).(*link)
	return l, false
}

// claimRecord finds what the guards around the call have done to its request.
func (c *call) claimRecord() {
	identify(&c.id, c.req.src)
	if !c.id.Known() {
		return
	}
	c.outer, c.follows = visits.Claim(&c.id)
	if c.outer != nil {
		c.shown = c.outer.Data.shown
	}
}

func (c *call) forgetRecord() {
	c.id, c.outer, c.shown, c.applied, c.repeats = record.ID{}, nil, shown{}, c.applied[:0], false
}

// appliedAlready reports whether a guard around the call has applied r to this key, and notes its charge.
func (c *call) appliedAlready(r *rule, key []byte) bool {
	ch := c.outerCharge(r, key)
	if ch != nil {
		c.applied, c.repeats = append(c.applied, ch), true
	}
	return ch != nil
}

// outerCharge returns what a guard around the call has charged this key under r, or nil.
func (c *call) outerCharge(r *rule, key []byte) *charge {
	for v := c.outer; v != nil; v = v.Outer {
		for i := range v.Data.charges {
			if ch := &v.Data.charges[i]; ch.limit.rule == r && slices.Equal(ch.key, key) {
				return ch
			}
		}
	}
	return nil
}

// enter adds an admitted call to its request's record. held is the link that the call made, or nil.
func (c *call) enter(held *link) *visit {
	if c.follows {
		visits.Search(&c.id, keepCharges)
	}
	v := visitPool.Get().(*visit)
	n := &v.Data
	v.ID, v.Outer, n.guard, n.shown, n.held = c.id, c.outer, c.guard, c.shown, held
	if held != nil {
		n.attempt = held.attempt
	} else if c.outer != nil {
		n.held = c.outer.Data.held
	}
	if n.attempt == nil {
		n.charges = slices.Grow(n.charges, len(c.ops))[:len(c.ops)]
	}
	for i := range n.charges {
		ch, op := &n.charges[i], &c.ops[i]
		n.keys = append(n.keys, op.Key...)
		ch.limit, ch.key, ch.cost, ch.scope, ch.result = c.limits[i], n.keys[len(n.keys)-len(op.Key):], op.Cost, op.Scope, c.results[i]
	}
	if c.req.src.Borrowed() {
		n.keys = v.ID.KeepPath(n.keys)
	}
	visits.Enter(v)
	return v
}

// keepCharges cancels a visit's refunds, and goes on to the next.
func keepCharges(v *visit) (done bool) {
	v.Data.served.Store(true)
	if held := v.Data.held; held != nil && held.settlement != nil {
		held.settlement.served.Store(true)
	}
	return false
}

func leave(v *visit) {
	reusable, n := visits.Leave(v), &v.Data
	if n.attempt != nil {
		n.attempt.use.CompareAndSwap(unused, used) // gin and fiber leave it in the context, where the next of a batch would find it
		n.attempt.stopRunning()
	}
	if begun := n.begun.Load(); begun != nil {
		begun.stopRunning()
		n.begun.Store(nil)
	}
	if !reusable {
		return
	}
	if n.served.Load() {
		n.served.Store(false)
	} else if len(n.refunds) > 0 {
		refunds := reservation{engine: &n.guard.engine, changes: n.refunds}
		_ = refunds.apply(n.refundCtx) // after a failure, the request only stays charged
	}
	v.ID, v.Outer = record.ID{}, nil
	n.guard, n.charges, n.keys, n.held, n.attempt, n.refunds, n.refundCtx = nil, n.charges[:0], n.keys[:0], nil, nil, nil, nil
	visitPool.Put(v)
}

// refundOuter has the guards around the call give back, as they end, what they charged a request that it has stopped: their
// quotas, since nothing was served, and the rules that the call shares, since it is all or nothing.
// If a Plan has failed, those without Settle stay charged, as they do in one guard.
func (c *call) refundOuter(planFailed bool) {
	id, met := &c.id, append(make([]*Guard, 0, 8), c.guard)
	for v := c.outer; v != nil; id, v = &v.ID, v.Outer {
		n := &v.Data
		// A guard that has met the request again would meet the rest of a batch too, and charge for it.
		if !id.Surely(&v.ID) && !slices.Contains(met, n.guard) {
			return
		}
		met = append(met, n.guard)
		kept := n.charges[:0]
		for i := range n.charges {
			switch ch := &n.charges[i]; {
			case ch.limit.Kind != algo.Calendar && (!slices.Contains(c.applied, ch) || planFailed && ch.limit.rule.Settle == nil):
				kept = append(kept, *ch)
			case ch.limit.rule.Settle != nil:
				n.held.settlement.waive(ch.limit.rule)
			case ch.result.Charged && ch.limit.Kind != algo.InFlight: // Finish frees slots
				op := ch.op()
				op.Target = op.Clone() // a store may keep the key
				n.refunds, n.refundCtx = append(n.refunds, op.Undo(&ch.result)), c.req.Context()
			}
		}
		n.charges = kept
	}
}

// insert puts a charge of an earlier guard at index i of the call, only to be described.
func (c *call) insert(i int, ch *charge) {
	c.results = slices.Insert(c.results[:len(c.ops)], i, ch.result)
	c.limits, c.ops = slices.Insert(c.limits, i, ch.limit), slices.Insert(c.ops, i, ch.op())
	c.results[i].Charged = false
}

// insertRefunded lets a denial describe the rules that were applied already, as they stand without this request.
func (c *call) insertRefunded() {
	for i, ch := range c.applied {
		c.insert(i, ch)
		if r := &c.results[i]; ch.result.Charged {
			r.Remaining = min(r.Remaining+ch.cost, ch.limit.Capacity)
		}
	}
}

// remove takes out the first n that were inserted.
func (c *call) remove(n int) {
	c.limits, c.ops, c.results = slices.Delete(c.limits, 0, n), slices.Delete(c.ops, 0, n), slices.Delete(c.results, 0, n)
}
