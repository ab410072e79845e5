package pgstore

import (
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// check answers an op without charging it. A denial earns a strike.
func (r *record) check(op *store.Op, now int64, mode store.Mode) store.Result {
	result, penalty := r.decide(op, now, false), op.Limit.Rule.Penalty
	if penalty == nil {
		return result
	}
	strikes := r.strikes()
	if !result.Allowed && mode.Strikes() {
		strikes = penalty.Strike(strikes, now)
		r.Strikes = entry{[]int64{strikes.Until, strikes.Strikes}, algo.Later(strikes.Until, penalty.Forgive)}
	}
	result.AddBlock(strikes.Wait(now))
	return result
}

// decide applies an op's limit, and knows nothing of penalties.
func (r *record) decide(op *store.Op, now int64, charge bool) (result store.Result) {
	p := prepare(op.Limit)
	if p.algorithm == nil {
		_, v := algo.NewSlots(op.Limit.Spec).Decide(r.held(), now, op.Request(charge))
		if result = op.Result(v, now, charge); result.Charged {
			r.renew(op.Limit, op.Lease, op.Cost, now)
		}
	} else {
		var after []int64
		if after, result = remote.Decide(p.algorithm, r.count(p, now), op, now, charge); result.Charged {
			r.setCount(op.Limit, after, now, true)
		}
	}
	if result.Charged && op.Limit.Rule.Tiered {
		r.Last = p.tier
	}
	return result
}

func (r *record) adjust(a *store.Adjustment, now int64) (missed bool) {
	switch a.Kind {
	case store.Reset:
		r.reset()
	case store.Renew:
		r.renew(a.Limit, a.Lease, a.Cost, now)
	case store.Release:
		if delete(r.Leases, a.Lease); a.Races {
			put(&r.Leases, a.Lease, entry{Expires: now + int64(remote.LeaseTerm)})
		}
	case store.Debit:
		if p := prepare(a.Limit); a.Cost > 0 {
			r.setCount(a.Limit, p.algorithm.Debit(r.count(p, now), now, algo.Request{Cost: a.Cost}), now, true)
		}
		a.BlockedFor = r.decide(a.NextUnit(), now, false).BlockedFor
	case store.Refund, store.Cancel:
		p := prepare(a.Limit)
		state := r.count(p, now)
		_, v := p.algorithm.Decide(state, now, algo.Request{})
		if missed = a.Kind == store.Cancel && v.Reset > 0 && algo.Later(now, v.Reset) != a.Receipt; !missed && v.Reset > 0 {
			r.setCount(a.Limit, p.algorithm.Refund(state, now, a.Cost, a.Receipt), now, false)
		}
	}
	return missed
}
