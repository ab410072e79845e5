package memory

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

func TestTableAgreesWithAMap(t *testing.T) {
	rng, now := rand.New(rand.NewPCG(6, 6)), time.Unix(0, 0)
	m := New(func() time.Time { return now }, 3*shardKeys, func(Bound) { t.Error("a live key was dropped") })
	c := m.NewCounter(algo.Spec{Kind: algo.FixedWindow, N: 1e9, Per: int64(time.Second)}, nil)
	counts := map[uint64]int64{}
	for step := range 100_000 {
		hash := rng.Uint64N(3000) * 0x9E3779B97F4A7C15
		switch {
		case step%20_000 == 0:
			now = now.Add(time.Second)
			clear(counts)
		case rng.IntN(3) == 0:
			c.Forget(hash)
			delete(counts, hash)
		default:
			counts[hash]++
			if v, _ := c.Take(hash, algo.Request{Cost: 1, Charge: true}); v.Remaining != 1e9-counts[hash] {
				t.Fatalf("step %d: count %d, want %d", step, 1e9-v.Remaining, counts[hash])
			}
		}
	}
	if m.Keys() != len(counts) {
		t.Errorf("%d keys are held, want %d", m.Keys(), len(counts))
	}
}

func TestLogEntriesAreBounded(t *testing.T) {
	now := time.Unix(0, 0)
	m := New(func() time.Time { now = now.Add(1); return now }, 100, func(Bound) {})
	c, _ := m.NewCounter(algo.Spec{Kind: algo.SlidingLog, N: 1e9, Per: int64(time.Hour)}, nil).(*counter[algo.LogState])
	c.maxEntries = 1000
	for i := range uint64(50_000) {
		c.Take(i%10<<8, algo.Request{Cost: 1, Charge: true})
	}
	if v, _ := c.Take(0, algo.Request{}); c.entries.Load() > c.maxEntries || v.Remaining != 1e9-5000 {
		t.Errorf("%d entries are held, and one key's count is %d", c.entries.Load(), 1e9-v.Remaining)
	}
}

func TestLogsShrinkAfterABurst(t *testing.T) {
	now, reports := time.Unix(0, 0), 0
	m := New(func() time.Time { return now }, 100, func(Bound) { reports++ })
	c, _ := m.NewCounter(algo.Spec{Kind: algo.SlidingLog, N: 1000, Per: int64(time.Hour)}, nil).(*counter[algo.LogState])
	c.maxEntries = 14_000
	take := func(key uint64, after time.Duration) bool {
		now = now.Add(after)
		v, _ := c.Take(key<<8, algo.Request{Cost: 1, Charge: true})
		return v.Allowed
	}
	for i := range uint64(14_000) {
		take(i/900, time.Millisecond)
	}
	if reports == 0 {
		t.Error("the bound was reached in silence")
	}
	for i := range uint64(16 * 4) { // each stays live for two hours
		take(i%16, 2*time.Minute)
	}
	if held := c.entries.Load(); held > 16*8 {
		t.Errorf("%d entries are held for a trickle", held)
	}
	reports = 0
	for i := range 2000 {
		if !take(99, 30*time.Second) {
			t.Fatalf("request %d was denied, at 12%% of the limit", i)
		}
	}
	if reports != 0 {
		t.Errorf("the bound was reported %d more times", reports)
	}
}

// Round(0) strips the monotonic reading, which is what time.Since goes by
// whatever is done to the wall clock.
func TestDefaultClockIsMonotonic(t *testing.T) {
	m := New(nil, 1, nil)
	if m.start.String() == m.start.Round(0).String() {
		t.Fatal("the start has no monotonic reading")
	}
	m.startNS.Add(-int64(time.Hour)) // as if the wall clock had since been set forward
	if behind := time.Since(time.Unix(0, m.Now())); behind < 59*time.Minute {
		t.Errorf("Now followed the wall clock: it is %v behind", behind)
	}
}
