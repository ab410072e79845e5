package algo

// WholeBucket is a token bucket or leaky meter whose unit is a whole number of
// nanoseconds, as most are. It decides as [Bucket] does, in half the memory and
// without wide arithmetic. Its state is the instant at which a key owes nothing.
type WholeBucket struct {
	unit divisor
	full int64 // the debt of a key that has nothing left
}

// NewWholeBucket returns nil if spec needs a [Bucket].
func NewWholeBucket(spec Spec) *WholeBucket {
	unit := spec.Per / spec.N
	if spec.Kind == LeakyBucket || spec.Per%spec.N != 0 || spec.Size > 1<<61/unit {
		return nil
	}
	return &WholeBucket{newDivisor(unit), spec.Size * unit}
}

// Decide admits a cost if the bucket holds it, or will within the caller's MaxWait.
func (b *WholeBucket) Decide(paidAt, now int64, req Request) (int64, Verdict) {
	debt, price := b.Used(paidAt, now), req.Cost*int64(b.unit.value)
	v := Verdict{Allowed: true}
	if short := debt - (b.full - price); short > 0 && price > 0 {
		v.Wait = short
		if short > req.MaxWait {
			v = Verdict{Wait: short - req.MaxWait}
		}
	}
	if v.Allowed && req.Charge && price > 0 {
		debt = Later(debt, price)
		paidAt = Later(now, debt)
	}
	v.Remaining, v.Reset = b.unit.floor(wide{lo: uint64(max(b.full-debt, 0))}), debt
	if debt > b.full {
		v.Remaining = -b.unit.ceil(wide{lo: uint64(debt - b.full)})
	}
	return paidAt, v
}

// Debit raises the debt, as far as [Bucket.Debit] does.
func (b *WholeBucket) Debit(paidAt, now int64, req Request) int64 {
	price := func(units int64) int64 { return quotient(mul(uint64(units), b.unit.value), 1) }
	debt, most := b.Used(paidAt, now), min(b.full-price(1)+maxDebt, price(maxDebtUnits))
	return Later(now, max(debt, addUpTo(debt, price(req.Cost), most)))
}

// Refund gives back the part of a charge that has not drained by now.
func (b *WholeBucket) Refund(paidAt, now, cost, receipt int64) int64 {
	return paidAt - min(cost*int64(b.unit.value), max(receipt-now, 0))
}

// Used is the time until the key owes nothing.
func (b *WholeBucket) Used(paidAt, now int64) int64 {
	if paidAt == 0 {
		return 0 // even on a clock set before the epoch
	}
	return max(paidAt-now, 0)
}

// Restore reads a [Bucket]'s numbers. Here a tick is a nanosecond.
func (b *WholeBucket) Restore(n []int64) int64 {
	return Later(n[0]+n[2], quotient(mul(uint64(n[1]), b.unit.value), 1))
}
