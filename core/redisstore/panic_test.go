package redisstore_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// recovering runs a request as an HTTP server does. A panic on any other goroutine ends the process.
func recovering(request func()) {
	defer func() { _ = recover() }()
	request()
}

func TestPanicInAStoreObserverFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	g := core.NewGuard([]core.Rule{
		{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(100, time.Hour)},
		{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.SlidingLog(1, time.Hour)},
	}, core.WithStore(redisstore.New(redistest.StartCluster(t).Client(), patient)), freshName(), core.WithLogger(new(testkit.Log).Logger()))
	var countdown, panics atomic.Int64
	g.Observe(core.Observer{Store: func(core.StoreEvent) {
		if countdown.Add(-1) == 0 {
			panics.Add(1)
			panic("the observer is broken")
		}
	}})
	usedUp := testkit.Get(ann, "Key: used up")
	testkit.Equal(t, "admitted", testkit.Admits(g, 1, usedUp), 1)
	calls := []string{"the charge", "the denial", "the refund"}
	for i, call := range calls {
		countdown.Store(int64(i + 1))
		recovering(func() { testkit.Send(g, usedUp) })
		countdown.Store(0)
		testkit.Equal(t, "admitted after a panic at "+call, testkit.Admits(g, 2, testkit.Get(ann, "Key: "+call)), 1)
		testkit.Equal(t, "the used-up key's status", testkit.Send(g, usedUp).Code, http.StatusTooManyRequests)
	}
	testkit.Equal(t, "panics", panics.Load(), int64(len(calls)))
	testkit.Equal(t, "degraded", g.Status().Degraded, false)
}

func TestPanicInAClientsHookFailsOnlyItsRequests(t *testing.T) {
	t.Parallel()
	deployments(t, func(t *testing.T, connect connector) {
		var broken atomic.Bool
		client := connect()
		client.AddHook(redistest.Before(func() {
			if broken.Load() {
				panic("the hook is broken")
			}
		}))
		broken.Store(true) // so that the store's own first calls meet it too
		opts := []core.Option{core.WithStore(redisstore.New(client, patient)), freshName(), core.WithLogger(new(testkit.Log).Logger())}
		l := core.NewLimiter(core.SlidingLog(1000, time.Hour), opts...)
		tiered := core.NewGuard([]core.Rule{{
			Name: "plan", Key: keyfunc.IP(), Limit: core.SlidingLog(1, time.Hour),
			LimitFor: func(core.Request) core.Limit { return core.SlidingLog(2, time.Hour) },
		}}, opts...)
		recovering(func() { _, _ = l.Allow(t.Context(), "k") })
		broken.Store(false)
		awaitRedis(t, l)

		// There are more panics than connections, in case each costs the store a sender.
		for range 50 {
			broken.Store(true)
			recovering(func() {
				testkit.Equal(t, "admitted through a broken hook", admittedByRedis(t.Context(), l, "k"), false)
			})
			recovering(func() { _, _ = tiered.Lookup(t.Context(), core.Client{Address: ann}) })
			recovering(func() { testkit.Equal(t, "the reset failed", l.Reset(t.Context(), "k") != nil, true) })
			broken.Store(false)
			if !admittedByRedis(t.Context(), l, "k") {
				t.Fatal("Redis did not decide the request after a panic")
			}
		}
	})
}
