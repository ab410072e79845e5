package remote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/background"
)

const (
	drainEvery = 250 * time.Millisecond
	// A round starts with few keys in a call, and takes more while the answers are quick.
	minDrain, maxDrain = 16, 256
)

// startDraining needs the lock.
func (b *backlog) startDraining() {
	if !b.draining {
		b.draining = true
		time.AfterFunc(drainEvery, b.drainInBackground)
	}
}

// drainInBackground rests as long as it works, so that live requests have the server for half the time at least.
func (b *backlog) drainInBackground() {
	b.drain(context.Background(), time.Sleep)
	background.Run(b.log, func() { b.memory.Tidy(b.memory.Now()) }) // which logs any drop
	b.mu.Lock()
	defer b.mu.Unlock()
	b.draining = false
	if b.size.Load() > 0 && !b.client.closed.Load() {
		b.startDraining()
	}
}

// drain is one round. It sends one call's worth at a time, until none is left or none gets through.
func (b *backlog) drain(ctx context.Context, rest func(time.Duration)) {
	for n := minDrain; b.size.Load() > 0 && ctx.Err() == nil; {
		start, before := time.Now(), b.size.Load()
		if !b.flushEachShard(ctx, b.sample(n)) {
			return
		}
		took := time.Since(start)
		if took < b.client.Timeout/8 {
			n = min(2*n, maxDrain)
		} else if took > b.client.Timeout/4 {
			n = max(n/2, 1)
		}
		if b.size.Load() >= before {
			return // it is filling as fast, so the next round will do
		}
		rest(took)
	}
}

// sample starts at random, so that the keys of a shard that is out do not hold up the others for good.
func (b *backlog) sample(n int) (some []*account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, all := range b.byRule {
		for _, a := range all.byHash {
			if len(some) == n {
				return some
			}
			some = append(some, a)
		}
	}
	return some
}

func (a *account) Shard() []byte { return []byte(a.key) }

// flushEachShard reports whether any got through.
func (b *backlog) flushEachShard(ctx context.Context, some []*account) bool {
	var sent atomic.Bool
	var calls sync.WaitGroup
	for _, group := range byShard(b.next.backend, some) {
		calls.Go(func() {
			background.Run(b.log, func() {
				if b.flush(ctx, pick(some, group)) == nil {
					sent.Store(true)
				}
			})
		})
	}
	calls.Wait()
	return sent.Load()
}
