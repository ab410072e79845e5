package redisstore_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// distant returns a limiter of one request a key, on a server that is far away. A
// connection carries one batch a round trip, so a modest rate can overload it.
func distant(t *testing.T, s *redistest.Server, roundTrip time.Duration, poolSize int, opts ...redisstore.Option) *core.Limiter {
	client := redistest.Closing(t, redis.NewClient(&redis.Options{
		Addr: s.Proxy(roundTrip).Addr, PoolSize: poolSize, Protocol: 2, DisableIdentity: true, // for a short handshake
	}))
	testkit.NoError(t, redistest.FillPool(client))
	l := core.NewLimiter(core.TokenBucket(1, time.Hour, 1),
		core.WithStore(redisstore.New(client, opts...)), freshName(), core.WithLogger(new(testkit.Log).Logger()))
	for range 2 { // the store's own first calls share the pool
		awaitRedis(t, l)
	}
	return l
}

func awaitRedis(t *testing.T, l *core.Limiter) {
	t.Helper()
	testkit.Eventually(t, 10*time.Second, "Redis to decide", func() bool {
		d, err := l.Peek(t.Context(), "any")
		return err == nil && !d.Degraded && !l.Status().Degraded
	})
}

// offer starts n requests at a steady rate, whether or not earlier ones have ended.
// On a busy machine the rate drops, and does not catch up in a burst.
func offer(n, perSecond int, request func(i int)) {
	const ticksPerSecond = 100
	ticker := time.NewTicker(time.Second / ticksPerSecond)
	defer ticker.Stop()
	var requests sync.WaitGroup
	for i := range n {
		if i%(perSecond/ticksPerSecond) == 0 {
			<-ticker.C
		}
		requests.Go(func() { request(i) })
	}
	requests.Wait()
}

func admittedByRedis(ctx context.Context, l *core.Limiter, key string) bool {
	d, err := l.Allow(ctx, key)
	return err == nil && d.Allowed && !d.Degraded
}

func TestFloodFromOneClientSparesTheOthers(t *testing.T) {
	testkit.Slow(t)
	for name, policy := range map[string]redisstore.OutagePolicy{
		"LimitLocally": redisstore.LimitLocally, "FailOpen": redisstore.FailOpen, "FailClosed": redisstore.FailClosed,
	} {
		t.Run(name, func(t *testing.T) {
			const requests = 12_000
			f := newFleet(t)
			l := distant(t, f.server, 60*time.Millisecond, 1,
				redisstore.WithTimeout(500*time.Millisecond), redisstore.WithOutagePolicy(policy))
			testkit.Equal(t, "the flooder's first request", admittedByRedis(t.Context(), l, "flooder"), true)
			var othersMissed, notDenied atomic.Int64
			offer(requests, 8000, func(i int) {
				if i%100 == 99 {
					if !admittedByRedis(t.Context(), l, strconv.Itoa(i)) {
						othersMissed.Add(1)
					}
				} else if d, err := l.Allow(t.Context(), "flooder"); err != nil || d.Allowed {
					notDenied.Add(1)
				}
			})
			testkit.Equal(t, "other clients that Redis did not decide", othersMissed.Load(), 0)
			testkit.Equal(t, "the flooder's requests that were not denied", notDenied.Load(), 0)
			if reached := f.reads(); reached > requests/2 {
				t.Errorf("%d of %d requests reached Redis", reached, requests)
			}
		})
	}
}

func TestOnlyWhatExceedsCapacityIsShed(t *testing.T) {
	testkit.Slow(t) // the race detector cannot keep up with thousands of waiting goroutines
	t.Parallel()
	// In batches of 1,024, the connection carries half of what is offered.
	const requests, perSecond = 12_000, 4000
	s := redistest.Start(t, redistest.Redis)
	l := distant(t, s, 500*time.Millisecond, 1, redisstore.WithTimeout(1750*time.Millisecond))
	var decided, decidedInSecondHalf, shed, shedWhileDegraded atomic.Int64
	offer(requests, perSecond, func(i int) {
		if !admittedByRedis(t.Context(), l, strconv.Itoa(i)) {
			if shed.Add(1); l.Status().Degraded {
				shedWhileDegraded.Add(1)
			}
		} else if decided.Add(1); i >= requests/2 {
			decidedInSecondHalf.Add(1)
		}
	})
	if n := decidedInSecondHalf.Load(); n < requests/2/4 {
		t.Errorf("Redis decided %d of the last %d requests, want a quarter or more", n, requests/2)
	}
	if shedWhileDegraded.Load() <= shed.Load()/2 {
		t.Errorf("Status was degraded for %d of the %d requests that were shed", shedWhileDegraded.Load(), shed.Load())
	}
	awaitRedis(t, l)
	if charged, _ := strconv.ParseInt(s.Do("dbsize"), 10, 64); decided.Load() < charged*3/4 {
		t.Errorf("Redis charged %d requests, and only %d of them in time", charged, decided.Load())
	}
}

func TestCapacityGrowsWithThePool(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	// This rate needs several connections. The first half of the requests lets the store open them.
	const requests, perSecond = 18_000, 6000
	l := distant(t, redistest.Start(t, redistest.Redis), 200*time.Millisecond, 16, redisstore.WithTimeout(800*time.Millisecond))
	var shed atomic.Int64
	offer(requests, perSecond, func(i int) {
		if !admittedByRedis(t.Context(), l, strconv.Itoa(i)) && i >= requests/2 {
			shed.Add(1)
		}
	})
	if n := shed.Load(); n > requests/2/10 {
		t.Errorf("Redis did not decide %d of the last %d requests", n, requests/2)
	}
}
