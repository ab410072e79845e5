package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/store"
)

const evictionsEvery = 5 * time.Second

// evictions watches one primary. A key that it has evicted reads as a fresh one, so only INFO can tell.
type evictions struct {
	due  atomic.Bool
	seen int
}

// watchEvictions has the server asked in a while, so that it is asked only as long as there is traffic.
func (q *batcher) watchEvictions(slot string) {
	if e := &q.evictions; !e.due.Load() && !e.due.Swap(true) {
		time.AfterFunc(evictionsEvery, func() {
			defer e.due.Store(false)
			q.checkEvictions(slot)
		})
	}
}

func (q *batcher) checkEvictions(slot string) {
	var info *redis.InfoCmd
	err := q.breaker.Do(context.Background(), slot, func(ctx context.Context) (err error) {
		client := q.servers.client
		if q.servers.owner != nil {
			if client, err = q.servers.owner(slot); err != nil {
				return err
			}
		}
		info = redis.NewInfoCmd(ctx, "info")
		if err := client.Process(ctx, info); !errors.As(err, new(redis.Error)) { // a server that will not say is no outage
			return err
		}
		return nil
	})
	if err != nil {
		return
	}
	evicted, _ := strconv.Atoi(info.Item("Stats", "evicted_keys"))
	if policy := info.Item("Memory", "maxmemory_policy"); evicted > q.evictions.seen && policy != "noeviction" {
		q.servers.Warn(fmt.Errorf("%w: %d more under maxmemory-policy %s; give it more memory, and set noeviction", store.ErrEvicted, evicted-q.evictions.seen, policy))
	}
	q.evictions.seen = evicted
}
