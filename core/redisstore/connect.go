package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// failed learns what it can from an error in b's calls.
func (q *batcher) failed(b *batch, err error) {
	for _, c := range b.calls {
		c.err = q.explain(c.err)
	}
	if hungUp(err) {
		q.connections = 0 // a server that closes idle connections has closed the others too
	}
	if redis.HasErrorPrefix(err, "CROSSSLOT") {
		q.servers.single.Store(false)
	}
}

// explain adds the likely cause to the error of a server that has never answered.
func (q *batcher) explain(err error) error {
	if hungUp(err) && !q.answered {
		return fmt.Errorf("it hangs up, as a server that wants TLS does, or a proxy that lacks the HELLO command: %w", err)
	}
	return err
}

// connect probes before a sender takes a batch. That leaves a live connection in
// the pool, so that no request waits for a dial while another sender is free.
func (q *batcher) connect(slot string) {
	var err error
	q.awaitConnection(func() {
		ctx, cancel := context.WithTimeout(context.Background(), q.servers.Timeout+remote.Grace)
		defer cancel()
		for _, probe := range q.Probes(slot) {
			if err == nil {
				err = probe(ctx)
			}
		}
	})
	if err == nil {
		q.connections = min(q.connections+1, max(q.senders, 1))
	}
}

// awaitConnection lets go of the lock while it waits.
func (q *batcher) awaitConnection(wait func()) {
	q.connecting++
	q.mu.Unlock()
	wait()
	q.mu.Lock()
	q.connecting--
	q.connectedAt = q.servers.Clock.Now()
}

// Probes write, because a server that is demoted or out of memory still answers reads. One goes
// alone and one in a pipeline, since go-redis may keep a pool for each. They go by a slot, which follows a failover.
func (q *batcher) Probes(slot string) []func(context.Context) error {
	r := newProbe(slot, probeWindow, store.Charge)
	return []func(context.Context) error{
		func(ctx context.Context) error { return q.probe(ctx, callOf(r)) },
		func(ctx context.Context) error { return q.probe(ctx, callOf(r), callOf(r)) },
	}
}

// probe clears the pool of dead connections: unlike a request, it can be sent again.
func (q *batcher) probe(ctx context.Context, calls ...*call) error {
	if c, ok := q.servers.client.(cluster); ok && q.breaker.Degraded() {
		c.ReloadState(ctx)
	}
	err := run(ctx, q.servers.client, calls)
	for tries := 0; hungUp(err) && tries < q.flow.pool; tries++ {
		err = run(ctx, q.servers.client, calls)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.explain(err)
}

var probeWindow = newScriptLimit(algo.Spec{Kind: algo.FixedWindow, N: 1e9, Per: int64(time.Second)})

// probeNames is those of a key that no decision reads.
func probeNames(slot string) names { return names{state: slot + ":probe", slot: slot} }

func newProbe(slot string, limit *scriptLimit, mode store.Mode) *request {
	r := &request{states: 1}
	r.add(&scriptOp{verb: modeVerbs[mode], names: probeNames(slot), limit: limit, cost: 1})
	return r
}
