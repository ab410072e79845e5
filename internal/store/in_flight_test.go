package store_test

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/testkit"
)

func inFlight(n int64) algo.Spec {
	return algo.Spec{Kind: algo.InFlight, N: n, Per: int64(time.Second)}
}

// slots is a store in memory with room for four keys, on a fake clock.
type slots struct {
	*testing.T
	store.Local
	now time.Time
}

func newSlots(t *testing.T) *slots {
	s := &slots{T: t, now: time.Unix(1e9, 0)}
	s.Memory = memory.New(func() time.Time { return s.now }, 4, func(memory.Bound) { t.Error("a live key was dropped") })
	return s
}

func opOn(limit *store.Limit, key string, cost int64) store.Op {
	return store.Op{Target: store.Target{Limit: limit, Key: []byte(key)}, Cost: cost}
}

func (s *slots) take(ops ...store.Op) (first store.Result, release func()) {
	out := make([]store.Result, len(ops))
	testkit.NoError(s, s.Decide(s.Context(), ops, out, store.Charge))
	return out[0], func() {
		testkit.NoError(s, testkit.Err(s.Adjust(s.Context(), store.Effective(store.UndoAll(nil, ops, out)))))
	}
}

func TestSlotsAreHeldUntilReleased(t *testing.T) {
	s := newSlots(t)
	rule := store.NewTieredRule(s.Memory, "r", inFlight(3), nil)
	_, release := s.take(opOn(rule.Default, "k", 2))
	s.now = s.now.Add(1000 * time.Hour)
	r, _ := s.take(opOn(rule.Default, "k", 2))
	testkit.Equal(t, "the denial", r.Verdict, algo.Verdict{Remaining: 1, Wait: 1e9, Reset: 1e9})

	r, releaseTier := s.take(opOn(rule.NewLimit(inFlight(10)), "k", 5))
	testkit.Equal(t, "left on a larger tier", r.Remaining, 3)
	r, _ = s.take(opOn(rule.Default, "k", 0))
	testkit.Equal(t, "a cost of zero, over the limit", r.Verdict, algo.Verdict{Allowed: true, Reset: 1e9})
	release()
	releaseTier()
	testkit.Equal(t, "keys held", s.Memory.Keys(), 0)
}

func TestSlotsAreNeverEvicted(t *testing.T) {
	s := newSlots(t)
	limit := store.NewRule(s.Memory, "r", inFlight(1), nil).Default
	for _, want := range []bool{true, false} {
		for key := range 10_000 {
			r, _ := s.take(opOn(limit, strconv.Itoa(key), 1))
			testkit.Equal(t, "allowed", r.Allowed, want)
		}
	}
}

func TestDeniedRequestHoldsNoSlot(t *testing.T) {
	s := newSlots(t)
	held := opOn(store.NewRule(s.Memory, "a", inFlight(5), nil).Default, "k", 1)
	full := opOn(store.NewRule(s.Memory, "b", inFlight(1), nil).Default, "k", 1)
	s.take(held, full)
	r, _ := s.take(held, full)
	testkit.Equal(t, "charged", r.Charged, false)
	r, _ = s.take(held)
	testkit.Equal(t, "left", r.Remaining, 3)
}

func TestResetClearsStrikesAndLeavesSlots(t *testing.T) {
	s := newSlots(t)
	op := opOn(store.NewRule(s.Memory, "r", inFlight(1), &algo.Penalty{First: 1e12, Max: 1e12, Forgive: 1e12}).Default, "k", 1)
	_, release := s.take(op)
	r, _ := s.take(op)
	testkit.Equal(t, "the block", r.Wait, 1e12)
	testkit.NoError(t, testkit.Err(s.Adjust(t.Context(), []store.Adjustment{{Target: op.Target, Kind: store.Reset}})))
	out := make([]store.Result, 1)
	testkit.NoError(t, s.Decide(t.Context(), []store.Op{op}, out, store.Peek))
	testkit.Equal(t, "after a reset", out[0].Verdict, algo.Verdict{Wait: 1e9, Reset: 1e9})
	release()
	r, _ = s.take(op)
	testkit.Equal(t, "allowed", r.Allowed, true)
}

func TestSlotsAreExactInParallel(t *testing.T) {
	s := newSlots(t)
	op := opOn(store.NewRule(s.Memory, "r", inFlight(3), nil).Default, "k", 1)
	var running atomic.Int64
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for range 2000 {
				if r, release := s.take(op); r.Allowed {
					if n := running.Add(1); n > 3 {
						t.Errorf("%d are running", n)
					}
					running.Add(-1)
					release()
				}
			}
		})
	}
	wg.Wait()
	testkit.Equal(t, "keys held", s.Memory.Keys(), 0)
}
