package postgres

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/testkit"
)

// The store has no algorithms of its own, so simulated clients would find nothing that they do not in memory.
func TestPostgreSQLConforms(t *testing.T) {
	url := start(t)
	admin := open(t, url)
	var mu sync.Mutex
	stores, names := map[*testkit.Clock]core.Option{}, 0
	conformance.RunBrief(t, func(t *testing.T, clock *testkit.Clock) []core.Option {
		mu.Lock()
		defer mu.Unlock()
		if _, ok := stores[clock]; !ok { // each clock has its own table, or it would sweep another's rows
			stores[clock] = core.WithStore(pgstore.New(openOnClock(t, newSchema(t, admin, url), clock), patient))
		}
		names++
		return []core.Option{stores[clock], core.WithName(fmt.Sprint("test", names)), testkit.WithStoreClock(clock.Now)}
	})
}

func newMemory(clock *testkit.Clock) *memory.Memory {
	return memory.New(clock.Now, 1000, func(memory.Bound) {})
}

func TestRowsDecideAsMemoryDoes(t *testing.T) {
	testkit.Slow(t)
	clock := new(testkit.Clock)
	shared := pgstore.New(openOnClock(t, start(t), clock), patient, strict)
	texts := []string{
		"7/minute", "7/minute leaky-meter capacity 5", "7/minute leaky-bucket queue 5", "7/minute fixed-window",
		"7/minute sliding-log", "9/minute sliding-log", "7/minute sliding-counter", "7/minute strict-window",
		"7/minute window-from-first-use", "40/week calendar",
	}
	daily, err := algo.LoadPeriods("America/New_York", 0)
	testkit.NoError(t, err)
	specs := []algo.Spec{daily.Spec(40)}
	for _, text := range texts {
		spec, err := limits.Parse(text)
		testkit.NoError(t, err)
		specs = append(specs, spec)
	}
	penalty := &algo.Penalty{First: int64(time.Second), Max: int64(time.Minute), Forgive: int64(time.Minute)}
	for seed := range 2 * len(specs) {
		rng := rand.New(rand.NewPCG(uint64(seed), 1))
		local := store.Local{Memory: newMemory(clock)}
		ns := store.Namespace{Name: fmt.Sprint(seed), Memory: newMemory(clock), Report: func(_ time.Duration, err error) { testkit.NoError(t, err) }}
		stores, own, tier := [2]store.Store{local, store.Open(shared, ns)}, specs[seed/2], specs[rng.IntN(len(specs))]
		var tiers [2][2]*store.Limit
		var undos [2][]store.Adjustment
		for i, m := range []*memory.Memory{local.Memory, ns.Memory} {
			rule := store.NewTieredRule(m, "rule", own, []*algo.Penalty{nil, penalty}[seed%2])
			tiers[i] = [2]*store.Limit{rule.Default, rule.NewLimit(tier)}
		}
		for step := range 150 {
			clock.Advance(time.Duration(rng.Int64N([]int64{1, 5e6, 40e6}[rng.IntN(3)])) * time.Microsecond)
			action, which, cost, maxWait, back := rng.IntN(20), rng.IntN(4)/3, rng.Int64N(4), rng.Int64N(2)*int64(time.Minute), rng.IntN(3)
			var results [2]store.Result
			for i, s := range stores {
				op := store.Op{Target: store.Target{Limit: tiers[i][which], Key: []byte("k")}, Cost: cost, MaxWait: maxWait}
				switch at := len(undos[i]) - 1 - back; {
				case action == 0:
					undos[i] = nil
					testkit.NoError(t, testkit.Err(s.Adjust(t.Context(), []store.Adjustment{{Target: op.Target, Kind: store.Reset}})))
				case action == 1:
					testkit.NoError(t, testkit.Err(s.Adjust(t.Context(), []store.Adjustment{{Target: op.Target, Kind: store.Debit, Cost: cost * []int64{3, 3, 3e8}[back]}})))
				case action < 6 && at >= 0:
					testkit.NoError(t, testkit.Err(s.Adjust(t.Context(), undos[i][at:at+1])))
					undos[i] = slices.Delete(undos[i], at, at+1)
				}
				testkit.NoError(t, s.Decide(t.Context(), []store.Op{op}, results[i:i+1], store.Charge))
				results[i].RepeatAfter = 0
				if results[i].Charged {
					undos[i] = append(undos[i], op.Undo(&results[i]))
				}
			}
			if results[0] != results[1] {
				t.Fatalf("seed %d, step %d: got %+v, want %+v", seed, step, results[1], results[0])
			}
		}
	}
}
