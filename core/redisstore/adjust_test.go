package redisstore_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// oneKey is a key of one rule in a store.
type oneKey struct {
	*testing.T
	store.Store
	store.Target
	name string
}

// keyOn is in memory if shared is nil. No call to shared may fail, or find damage.
func keyOn(t *testing.T, shared store.Shared, clock *testkit.Clock, spec algo.Spec) *oneKey {
	m := memory.New(clock.Now, 100, func(memory.Bound) {})
	target := store.Target{Limit: store.NewRule(m, "rule", spec, nil).Default, Key: []byte("k")}
	k := &oneKey{t, store.Local{Memory: m}, target, fmt.Sprint("test", names.Add(1))}
	if shared != nil {
		k.Store = store.Open(shared, store.Namespace{Name: k.name, Memory: m, Report: func(_ time.Duration, err error) { testkit.NoError(t, err) }})
	}
	return k
}

func (k *oneKey) decide(op store.Op) store.Result {
	op.Target = k.Target
	out := make([]store.Result, 1)
	testkit.NoError(k, k.Decide(k.Context(), []store.Op{op}, out, store.Charge))
	out[0].RepeatAfter = 0 // memory does not say
	return out[0]
}

func (k *oneKey) adjust(a store.Adjustment) {
	a.Target = k.Target
	testkit.NoError(k, testkit.Err(k.Adjust(k.Context(), []store.Adjustment{a})))
}

func TestLuaAdjustsAsGoDoes(t *testing.T) {
	testkit.Slow(t)
	programs(t, func(t *testing.T, connect func() redis.UniversalClient) {
		clock, client := new(testkit.Clock), connect()
		client.AddHook(onClock{clock})
		shared := redisstore.New(client, patient)
		for seed := range uint64(84) {
			tl := &timeline{T: t, Rand: rand.New(rand.NewPCG(seed, 9))}
			clock.Set(testkit.Epoch)
			spec := algo.Spec{Kind: algo.TokenBucket + algo.Kind(seed%7), N: []int64{1 + tl.Int64N(100), 1 + tl.Int64N(1e9), 1e9}[tl.IntN(3)], Per: int64(tl.span())}
			if spec.Kind.IsBucket() {
				spec.Size = spec.N
			}
			inMemory, onRedis := keyOn(t, nil, clock, spec), keyOn(t, shared, clock, spec)
			var open []store.Adjustment
			for step := range 70 {
				var a store.Adjustment
				if action := tl.IntN(16); action == 0 || step == 55 {
					a = store.Adjustment{Kind: store.Debit, Cost: []int64{1, 1 + tl.Int64N(spec.N), 1e9 - tl.Int64N(spec.N), math.MaxInt64}[tl.IntN(2+step/55*2)]}
				} else if action < 6 && len(open) > 0 {
					i := tl.IntN(len(open))
					a = open[i]
					open = slices.Delete(open, i, i+1)
					a.Kind, a.Cost = store.Refund, []int64{a.Cost, 1 + tl.Int64N(a.Cost)}[tl.IntN(2)]
				}
				if a.Kind != 0 {
					inMemory.adjust(a)
					onRedis.adjust(a)
				}
				op := store.Op{Target: inMemory.Target, Cost: tl.Int64N(spec.N/[]int64{1, 20, 20}[tl.IntN(3)] + 1), CheckOnly: tl.IntN(6) == 0}
				want, got := inMemory.decide(op), onRedis.decide(op)
				if got != want || op.CheckOnly && got.Charged {
					t.Fatalf("seed %d, step %d, %+v, cost %d:\n got %+v\nwant %+v", seed, step, spec, op.Cost, got, want)
				}
				if want.Charged {
					open = append(open, op.Undo(&want))
				}
				clock.Advance(time.Duration(tl.Int64N(spec.Per / []int64{2, 50, 50, 50}[tl.IntN(4)])).Truncate(time.Microsecond))
			}
		}
	})
}

func TestDebitCreatesATierAndIsRememberedInAnOutage(t *testing.T) {
	server, clock := redistest.Start(t, redistest.Redis), new(testkit.Clock)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	k := keyOn(t, nil, clock, algo.Spec{Kind: algo.FixedWindow, N: 5, Per: int64(time.Hour)})
	local := k.Store.(store.Local).Memory
	k.Store = store.Open(redisstore.New(client, patient), store.Namespace{Memory: local, Report: func(time.Duration, error) {}})
	tier := algo.Spec{Kind: algo.SlidingLog, N: 5, Per: int64(time.Hour)}
	k.Limit = store.NewTieredRule(local, "plan", k.Limit.Spec, nil).NewLimit(tier)
	k.adjust(store.Adjustment{Kind: store.Debit, Cost: 6})
	listed, _, _ := k.Tiers(k.Context(), k.Target)
	testkit.Equal(t, "the tier is listed", slices.Contains(listed, tier), true)

	testkit.NoError(t, client.Close())
	r := k.decide(store.Op{Cost: 1})
	testkit.Equal(t, "a remembered denial", r.DecidedBy == store.ByFallback && r.Wait > int64(59*time.Minute), true)
}

func TestLogRefundRewritesTheShorterSide(t *testing.T) {
	server, clock := redistest.Start(t, redistest.Redis), new(testkit.Clock)
	client := server.Client()
	client.AddHook(onClock{clock})
	k := keyOn(t, redisstore.New(client, patient), clock, algo.Spec{Kind: algo.SlidingLog, N: 1000, Per: int64(time.Hour)})
	var receipts []int64
	for range 100 {
		clock.Advance(time.Second)
		r := k.decide(store.Op{Cost: 5})
		receipts = append(receipts, r.Now+r.Reset)
	}
	for at, want := range map[int]int{0: 1, 3: 4, 96: 4, 99: 1} {
		server.Do("config resetstat")
		k.adjust(store.Adjustment{Kind: store.Refund, Cost: 2, Receipt: receipts[at]})
		testkit.Contains(t, server.Admin.Info(t.Context(), "commandstats").Val(), fmt.Sprintf("cmdstat_lset:calls=%d,", want))
	}
	testkit.Equal(t, "remaining", k.decide(store.Op{}).Remaining, 508)
}
