package algo

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// A store's row can hold anything, and one row's damage must not fail the requests beside it.
func TestAValidStateOfAnyNumbersGivesAVerdictInRange(t *testing.T) {
	const now, n, minute = 1767225600e9, 7, int64(time.Minute)
	rng := rand.New(rand.NewPCG(1, 2))
	numbers := []int64{-1, 0, 1, n, 1e9, 1 << 32, now - minute, now, now + minute, now + 9*minute, math.MaxInt64}
	for kind := TokenBucket; kind <= StrictWindow; kind++ {
		spec := Spec{Kind: kind, N: n, Per: minute}
		if kind.IsBucket() {
			spec.Size = n
		}
		a := NewNumeric(spec)
		for range 20_000 {
			state := make([]int64, rng.IntN(7))
			for i := range state {
				state[i] = numbers[rng.IntN(len(numbers))]
			}
			if !a.Valid(state, now) {
				continue
			}
			req := Request{Cost: 1 + rng.Int64N(n), Charge: true}
			charged, v := a.Decide(state, now, req)
			if v.Remaining > spec.Capacity() || v.Wait < 0 || v.Reset < 0 {
				t.Fatalf("%v on %v: %+v", kind, state, v)
			}
			for _, after := range [][]int64{charged, a.Debit(state, now, req), a.Refund(state, now, req.Cost, now+minute)} {
				if !a.Valid(after, now) {
					t.Fatalf("%v turns %v into %v", kind, state, after)
				}
			}
		}
	}
}
