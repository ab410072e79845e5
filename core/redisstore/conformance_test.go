package redisstore_test

import (
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// A connector returns a new client of a test's servers.
type connector = func() redis.UniversalClient

func single(t *testing.T, program string) connector {
	s := redistest.Start(t, program)
	return func() redis.UniversalClient { return s.Client() }
}

// programs calls f on Redis and on Valkey, side by side. It is enough for a test of one key.
func programs(t *testing.T, f func(*testing.T, connector)) {
	for _, program := range []string{redistest.Redis, redistest.Valkey} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			f(t, single(t, program))
		})
	}
}

// deployments also calls f on a Cluster.
func deployments(t *testing.T, f func(*testing.T, connector)) {
	programs(t, f)
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.StartCluster(t)
		f(t, func() redis.UniversalClient { return c.Client() })
	})
}

func conforming(connect connector) conformance.Store {
	var mu sync.Mutex
	stores := map[*testkit.Clock]core.Option{}
	return func(t *testing.T, clock *testkit.Clock) []core.Option {
		mu.Lock()
		defer mu.Unlock()
		if _, ok := stores[clock]; !ok {
			stores[clock] = storeOn(clock, redistest.Closing(t, connect()))
		}
		return []core.Option{stores[clock], freshName(), testkit.WithStoreClock(clock.Now)}
	}
}

func TestRedisConforms(t *testing.T) {
	testkit.Slow(t)
	conformance.Run(t, conforming(single(t, redistest.Redis)))
}

func TestValkeyConforms(t *testing.T) {
	testkit.Slow(t)
	conformance.RunBrief(t, conforming(single(t, redistest.Valkey)))
}

// A Cluster has the most concurrency, so this is the run that the race detector sees.
func TestClusterConforms(t *testing.T) {
	c := redistest.StartCluster(t)
	conformance.RunBrief(t, conforming(func() redis.UniversalClient { return c.Client() }))
}
