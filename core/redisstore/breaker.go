package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/store"
)

// probeInterval is slow enough that probes which hang until go-redis's default
// read timeout do not use up its default pool.
const probeInterval = 500 * time.Millisecond

// unavailable does not wrap its cause, which may be a deadline that is not the caller's.
func unavailable(cause error) error { return fmt.Errorf("%w: %s", store.ErrUnavailable, cause.Error()) }

// trip opens the breaker because b failed, unless that is old news, and returns
// the error for b's callers.
func (l *lane) trip(b *batch, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.era == l.era {
		l.outage, l.era, l.senders = unavailable(cause), l.era+1, 0
		for _, unsent := range l.waiting {
			unsent.end()
		}
		l.waiting = nil
		l.servers.outages.Add(1)
		go l.recover(b.slot)
	}
	if l.outage != nil {
		return l.outage
	}
	return unavailable(cause)
}

// recover probes until the server is back, so that no request has to. It goes by
// a slot, which follows a failover. A closed client ends it too, and makes nobody wait.
func (l *lane) recover(slot string) {
	for err := l.probe(slot); err != nil && !errors.Is(err, redis.ErrClosed); err = l.probe(slot) {
		if c, ok := l.servers.client.(cluster); ok {
			c.ReloadState(context.Background())
		}
		time.Sleep(probeInterval)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outage = nil
	l.servers.outages.Add(-1)
}

func (l *lane) probe(slot string) error {
	_, err := within(l.servers, func(ctx context.Context) (*call, error) {
		c := new(call)
		c.add(newProbe(slot))
		return c, run(ctx, l.servers.client, []*call{c})
	})
	return err
}
