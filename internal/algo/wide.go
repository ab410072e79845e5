package algo

import (
	"math"
	"math/bits"
)

// wide is an unsigned 128-bit integer: an instant in ticks needs up to 104 bits.
type wide struct{ hi, lo uint64 }

func mul(a, b uint64) wide {
	hi, lo := bits.Mul64(a, b)
	return wide{hi, lo}
}

func (a wide) plus(b wide) wide {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return wide{a.hi + b.hi + carry, lo}
}

// minus stops at zero.
func (a wide) minus(b wide) wide {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	hi, borrow := bits.Sub64(a.hi, b.hi, borrow)
	if borrow != 0 {
		return wide{}
	}
	return wide{hi, lo}
}

func (a wide) isZero() bool { return a.hi|a.lo == 0 }

func (a wide) atMost(b wide) wide { return a.minus(a.minus(b)) }

// divisor is a positive number to divide a wide one by.
type divisor struct{ value uint64 }

func newDivisor(value int64) divisor { return divisor{uint64(value)} }

// floor returns a / d, rounded down, and at most math.MaxInt64.
func (d divisor) floor(a wide) int64 { return quotient(a, d.value) }

// ceil returns a / d, rounded up, and at most math.MaxInt64.
func (d divisor) ceil(a wide) int64 {
	return d.floor(a.plus(wide{lo: d.value - 1}))
}

// quotient returns a / d, rounded down, and at most math.MaxInt64.
func quotient(a wide, d uint64) int64 {
	if a.hi >= d {
		return math.MaxInt64
	}
	q, _ := bits.Div64(a.hi, a.lo, d)
	return int64(min(q, math.MaxInt64))
}

// Later returns the instant a span after another, or the last instant there is.
func Later(instant, span int64) int64 {
	if sum := instant + span; sum >= instant {
		return sum
	}
	return math.MaxInt64
}
