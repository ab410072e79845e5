package core_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// negotiated gives each request the limit for the n in its header.
func negotiated(limit func(n int) core.Limit, opts ...core.Option) *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "plan", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(1, day), LimitFor: func(r core.Request) core.Limit {
		n, _ := strconv.Atoi(r.Header("N"))
		return limit(n)
	}}}, append(opts, core.WithLogger(new(testkit.Log).Logger()))...)
}

func withN(key string, n int) *http.Request {
	return testkit.Get(ann, "Key: "+key, fmt.Sprint("N: ", n))
}

func bucketOf(n int) core.Limit { return core.TokenBucket(n, day, n) }
func windowOf(n int) core.Limit { return core.FixedWindow(n, day) }

func TestManyLimitsAreSmallAndGivenBack(t *testing.T) {
	testkit.Slow(t)
	for _, limit := range []func(int) core.Limit{bucketOf, windowOf} {
		for _, clients := range []int{1, 10_000} {
			clock := new(testkit.Clock)
			g := negotiated(limit, core.WithClock(clock.Now))
			empty := testkit.LiveHeap()
			for i := range 10_000 {
				testkit.Equal(t, "admitted", testkit.Admits(g, 1, withN(strconv.Itoa(i%clients), i+1)), 1)
			}
			full := testkit.LiveHeap() - empty
			clock.Advance(2 * day)
			testkit.Admits(g, 1000, withN("other traffic", 1))
			if left := testkit.LiveHeap() - empty; full > 20e6 || left > full/20 {
				t.Errorf("%v, %d clients: %d of %d bytes are still held", limit(1), clients, left, full)
			}
			runtime.KeepAlive(g)
		}
	}
}

func TestTheKeyCapBoundsARuleWhateverItsLimits(t *testing.T) {
	testkit.Slow(t)
	for _, clients := range []int{1, 20_000} {
		g := negotiated(bucketOf, frozen(), core.WithMaxKeys(100))
		empty := testkit.LiveHeap()
		for i := range 20_000 {
			testkit.Send(g, withN(strconv.Itoa(i%clients), i+1))
		}
		if held, s := testkit.LiveHeap()-empty, g.Status(); held > 1e6 || s.Keys > 100 || s.Dropped < 19_800 {
			t.Errorf("%d clients: %d bytes and %d keys are held, and %d were dropped", clients, held, s.Keys, s.Dropped)
		}
	}
}

func TestEachKeyIsJudgedByItsOwnLimitForEviction(t *testing.T) {
	g := negotiated(func(n int) core.Limit {
		if n == 3 {
			return bucketOf(n)
		}
		return windowOf(n)
	}, frozen(), core.WithMaxKeys(20))
	testkit.Admits(g, 2, withN("window", 2))
	testkit.Admits(g, 3, withN("bucket", 3))
	testkit.Admits(g, 20, withN("heavy", 30))
	for i := range 200 {
		testkit.Admits(g, 5, withN(strconv.Itoa(i), 1000)) // more than the first two, but with plenty left
	}
	testkit.Equal(t, "admitted, when used up", testkit.Admits(g, 1, withN("window", 2))+testkit.Admits(g, 1, withN("bucket", 3)), 0)
	testkit.Equal(t, "admitted, after heavy use", testkit.Admits(g, 30, withN("heavy", 30)), 10)
}

func TestTiersAreExactWhileTheirLimitsComeAndGo(t *testing.T) {
	g := negotiated(func(n int) core.Limit { return core.TokenBucket(n, time.Hour, 2) }, frozen(), core.WithMaxKeys(2000))
	const limits = 2500 // more than the rule keeps at once
	admitted := testkit.CountParallel(3*limits, func(i int) bool {
		return testkit.Admits(g, 1, withN(strconv.Itoa(i%limits%1000), i%limits+1)) == 1
	})
	testkit.Equal(t, "admitted", admitted, 2*limits)
}
