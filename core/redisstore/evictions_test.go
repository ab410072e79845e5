package redisstore_test

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestEvictionsAreLoggedAndReported(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*redistest.Server, redis.UniversalClient){
		"single": func(t *testing.T) (*redistest.Server, redis.UniversalClient) {
			s := redistest.Start(t, redistest.Redis)
			return s, s.Client()
		},
		"cluster": func(t *testing.T) (*redistest.Server, redis.UniversalClient) {
			c := redistest.StartCluster(t)
			return c[1], c.Client()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, client := start(t)
			log := new(testkit.Log)
			l := core.NewLimiter(core.Monthly(1, 1, nil), core.WithStore(redisstore.New(client, patient)), freshName(), core.WithLogger(log.Logger()))
			var reported atomic.Bool
			l.Observe(core.Observer{Store: func(e core.StoreEvent) {
				if errors.Is(e.Err, core.ErrEvicted) {
					reported.Store(true)
				}
			}})
			for i := range 60 {
				allow(t, l, strconv.Itoa(i))
			}
			s.Do("config set maxmemory-policy volatile-lru maxmemory 1")
			s.Await("dbsize", "0")
			s.Do("config set maxmemory 0")
			next := 0
			testkit.Eventually(t, 30*time.Second, "the log to tell of evictions", func() bool {
				next++
				allow(t, l, strconv.Itoa(next))
				return strings.Contains(log.String(), "maxmemory-policy volatile-lru")
			})
			testkit.Equal(t, "reported", reported.Load(), true)
			testkit.Lacks(t, log.String(), "the store has failed")
		})
	}
}
