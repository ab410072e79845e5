package redisstore_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestWrongConfigurationPanics(t *testing.T) {
	testkit.Panics(t, func() {
		redisstore.New((*redis.Client)(nil), redisstore.WithPrefix("{a}"), redisstore.WithTimeout(100), redisstore.WithOutagePolicy(9), redisstore.Option{})
	}, "5 problems", "client is nil", "braces", "1ms", "OutagePolicy", "zero Option")
	testkit.Panics(t, func() { core.NewLimiter(core.FixedWindow(1, time.Hour), core.WithStore((*redisstore.Store)(nil))) }, "given nil", "needs WithName")
}

func TestRequestWithManyRulesIsOneCall(t *testing.T) {
	s := redistest.Start(t, redistest.Redis)
	g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), Penalty: penalty},
		core.WithStore(redisstore.New(s.Client(), patient)), freshName())
	testkit.Guesses(g, 1, ann, "a")
	s.Do("config resetstat")
	testkit.Equal(t, "guesses", testkit.Guesses(g, 10, ann, "a"), 4)
	testkit.Contains(t, s.Do("info commandstats"), "cmdstat_evalsha:calls=11,") // the denial that earns a strike takes two
}

func TestBlockedClientLeavesSharedKeysAloneOnCluster(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t)
	g := core.NewGuard([]core.Rule{
		{Name: "all", Key: keyfunc.Global(), Limit: core.SlidingLog(21, time.Hour)},
		{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(1, time.Hour)},
	}, core.WithStore(redisstore.New(c.Client(), patient)), freshName())
	admitted := testkit.CountParallel(400, func(i int) bool {
		if i%20 == 0 {
			return testkit.Admits(g, 1, testkit.Get(fmt.Sprint("198.18.0.", i/20))) == 1
		}
		return testkit.Admits(g, 1, testkit.Get(ann)) == 1
	})
	testkit.Equal(t, "admitted", admitted, 21)
}

func TestWaitPacesOnTheServersClock(t *testing.T) {
	t.Parallel()
	s, name := redistest.Start(t, redistest.Redis), freshName()
	var fleet [2]*core.Limiter
	for i := range fleet {
		fleet[i] = core.NewLimiter(core.LeakyBucket(50, time.Second, 20), core.WithStore(redisstore.New(s.Client(), patient)), name)
	}
	start := time.Now()
	testkit.Equal(t, "admitted", testkit.CountParallel(11, func(i int) bool { return fleet[i%2].Wait(t.Context(), "k") == nil }), 11)
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("11 calls at 50 a second took %v", took)
	}
}

func TestOnlyRedisstoreCompilesTheClient(t *testing.T) {
	for _, adapter := range []string{"nethttp", "gin", "echo", "fiber"} {
		out, err := exec.Command(testkit.Need(t, "go"), "list", "-deps", "../../examples/"+adapter).Output()
		testkit.NoError(t, err)
		testkit.Contains(t, string(out), "weir/core\n")
		testkit.Lacks(t, strings.ToLower(string(out)), "redis", "prometheus")
	}
}

func TestSettlingAtTheSameCostMakesNoSecondCall(t *testing.T) {
	s := redistest.Start(t, redistest.Redis)
	g := core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(99, time.Hour), Settle: core.RefundServerErrors}},
		core.WithStore(redisstore.New(s.Client(), patient)), freshName())
	testkit.Admits(g, 1, testkit.Get(ann))
	s.Do("config resetstat")
	testkit.Equal(t, "admitted", testkit.Admits(g, 10, testkit.Get(ann)), 10)
	testkit.Contains(t, s.Do("info commandstats"), "cmdstat_evalsha:calls=10,")
}
