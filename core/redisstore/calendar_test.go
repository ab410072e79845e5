package redisstore_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func parsed(t *testing.T, text string) core.Limit {
	limit, err := core.ParseLimit(text)
	testkit.NoError(t, err)
	return limit
}

func TestLuaKeepsCalendarsAsGoDoes(t *testing.T) {
	testkit.Slow(t)
	programs(t, func(t *testing.T, connect connector) {
		clock, client := new(testkit.Clock), connect()
		client.AddHook(onClock{clock})
		shared, rng := redisstore.New(client, patient), rand.New(rand.NewPCG(3, 3))
		for _, text := range []string{"9/day calendar America/Havana", "999999999999999/month from day 31 Asia/Beirut", "5000000000/month",
			"9/week from sunday America/Havana", "9/1h1ns window-from-first-use"} {
			spec, err := limits.Parse(text)
			testkit.NoError(t, err)
			clock.Set(testkit.Epoch)
			inMemory, onRedis := keyOn(t, nil, clock, spec), keyOn(t, shared, clock, spec)
			refund := store.Adjustment{Kind: store.Refund}
			for step := range 400 {
				if action := rng.IntN(8); action < 2 {
					a := []store.Adjustment{refund, {Kind: store.Debit, Cost: []int64{1, spec.N / 2, math.MaxInt64}[rng.IntN(3)]}}[action]
					inMemory.adjust(a)
					onRedis.adjust(a)
				}
				op := store.Op{Target: inMemory.Target, Cost: rng.Int64N(spec.N / 2)}
				want := inMemory.decide(op)
				testkit.Equal(t, fmt.Sprint(text, ", step ", step), onRedis.decide(op), want)
				if want.Charged {
					refund = op.Undo(&want)
					refund.Cost -= rng.Int64N(refund.Cost)
				}
				clock.Advance(time.Duration([]int64{0, 0, want.Reset, max(want.Reset-1000, 0), rng.Int64N(spec.Per / 4)}[rng.IntN(5)]).Truncate(time.Microsecond))
			}
		}
	})
}

// Each day's first requests expect the day before, and share scripts with requests that do not care.
func TestRequestInTheWrongPeriodChargesNothing(t *testing.T) {
	t.Parallel()
	deployments(t, func(t *testing.T, connect connector) {
		clock := new(testkit.Clock)
		shared := storeOn(clock, connect())
		g := core.NewGuard([]core.Rule{
			{Name: "total", Key: keyfunc.IP(), Limit: core.SlidingLog(60, 90*24*time.Hour)},
			{Name: "day", Key: keyfunc.IP(), Limit: core.Daily(20, nil), Penalty: penalty},
			{Name: "month", Key: keyfunc.IP(), Limit: parsed(t, "40/month from day 3 Asia/Tokyo")},
		}, shared, freshName(), testkit.WithStoreClock(clock.Now))
		other := core.NewLimiter(core.FixedWindow(7, time.Hour), shared, freshName(), testkit.WithStoreClock(clock.Now)) // remembered denials age by that clock
		for day, want := range []int{20, 20, 20, 0} {
			clock.Set(testkit.Epoch.Add(time.Duration(day) * 24 * time.Hour))
			admitted := testkit.CountParallel(60, func(i int) bool {
				if i%2 == 0 {
					return allow(t, other, "k").Allowed
				}
				return testkit.Admits(g, 1, testkit.Get(ann)) == 1
			})
			testkit.Equal(t, fmt.Sprint("admitted on day ", day), admitted, want+7)
		}
	})
}

func TestCalendarKeepsItsUsageWhenItsNOrDayOrZoneChanges(t *testing.T) {
	clock := new(testkit.Clock)
	for _, opts := range [][]core.Option{{core.WithClock(clock.Now)}, {storeOn(clock, redistest.Start(t, redistest.Redis).Client()), freshName()}} {
		g := core.NewGuard([]core.Rule{{Name: "plan", Key: keyfunc.IP(), Limit: core.Blocked(), LimitFor: func(r core.Request) core.Limit { return parsed(t, r.Header("Plan")) }}}, opts...)
		admits := func(plan string) int { return testkit.Admits(g, 9, testkit.Get(ann, "Plan: "+plan)) }
		got := fmt.Sprint(admits("3/month"), admits("5/month"), admits("4/month from day 2"), admits("6/month Europe/Berlin"), admits("5/month"))
		testkit.Equal(t, "admitted", got, "3 2 0 1 0")
		testkit.NoError(t, g.UnblockRules(t.Context(), core.Client{Address: ann}, "plan"))
		testkit.Equal(t, "after UnblockRules", admits("6/month Europe/Berlin"), 6)
	}
}

func TestStoredCalendarState(t *testing.T) {
	s, clock := redistest.Start(t, redistest.Redis), new(testkit.Clock)
	l := core.NewLimiter(parsed(t, "9/month from day 15 America/New_York"), storeOn(clock, s.Client()), core.WithName("api"), core.WithLogger(new(testkit.Log).Logger()))
	allow(t, l, "k")
	key, end := keysOn(t, s)[0], time.Date(2026, time.January, 15, 5, 0, 0, 0, time.UTC)
	value := func(count float64) string {
		b := binary.BigEndian.AppendUint64([]byte{1}, math.Float64bits(float64(end.UnixMicro())))
		return string(binary.BigEndian.AppendUint64(b, math.Float64bits(count)))
	}
	_, name, _ := strings.Cut(key, "}")
	testkit.Equal(t, "the name", name, ":api:default:cal,15,America/New_York")
	testkit.Equal(t, "the value", s.Admin.Get(t.Context(), key).Val(), value(1))
	const lengthened = time.Hour // by the test's clock
	testkit.Equal(t, "the expiry", s.Admin.PTTL(t.Context(), key).Val().Round(time.Hour)-lengthened, end.Sub(testkit.Epoch))
	for count, left := range map[float64]int{5: 3, -1: 8, 0.5: 8, 2e15: 8, math.Inf(1): 8} {
		testkit.NoError(t, s.Admin.Set(t.Context(), key, value(count), 0).Err())
		testkit.Equal(t, fmt.Sprint("left after a count of ", count), allow(t, l, "k").Remaining, left)
	}
}
