package redisstore

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/store/remote"
)

// servers gives each primary a batcher, so that one shard's outage spares the others.
type servers struct {
	*remote.Client
	client redis.UniversalClient

	// single says that one script is known to reach every key.
	single atomic.Bool
	// started is closed once that is known, or has taken too long to wait for.
	started <-chan struct{}

	// owner is nil unless the client can tell a key's shard.
	owner func(slot string) (*redis.Client, error)
	// mapped says that the client knows the shards. Until then, owner could block.
	mapped   atomic.Bool
	first    *batcher
	batchers sync.Map // of *batcher by address
}

type cluster interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

func newServers(client redis.UniversalClient, config settings) *servers {
	s := &servers{Client: remote.NewClient(config.Config), client: client}
	pool := 10 * runtime.GOMAXPROCS(0) // go-redis's default
	switch c := client.(type) {
	case cluster:
		s.owner = func(slot string) (*redis.Client, error) { return c.MasterForKey(context.Background(), slot) }
	case interface {
		GetShardClientForKey(string) (*redis.Client, error)
	}: // a Ring
		s.owner = c.GetShardClientForKey
	case interface{ Options() *redis.Options }:
		pool = c.Options().PoolSize
	}
	s.first = newBatcher(s, pool)
	s.start(config)
	return s
}

func (s *servers) batcherOf(slot string) *batcher {
	if !s.mapped.Load() {
		return s.first
	}
	owner, err := s.owner(slot)
	if err != nil {
		return s.first
	}
	found, ok := s.batchers.Load(owner.Options().Addr)
	if !ok {
		found, _ = s.batchers.LoadOrStore(owner.Options().Addr, newBatcher(s, owner.Options().PoolSize))
	}
	return found.(*batcher)
}

func (s *servers) degraded() bool {
	for _, q := range s.batchers.Range {
		if q.(*batcher).breaker.Degraded() {
			return true
		}
	}
	return s.first.breaker.Degraded()
}

// read runs a command outside the script. A key that is missing or damaged reads as empty.
func (s *servers) read(ctx context.Context, slot string, command func(context.Context) error) error {
	return s.batcherOf(slot).breaker.Do(ctx, slot, func(ctx context.Context) error {
		if err := command(ctx); !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return err
		}
		return nil
	})
}
