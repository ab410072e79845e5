package core

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/weir-go/weir/internal/background"
)

// settleAtOnce is how many open requests are settled together, and so can share a round trip.
const settleAtOnce = 256

// openRequests is those on a shared store whose costs have not been settled, for the store's Close.
type openRequests struct {
	mu  sync.Mutex
	all map[*settlement]struct{}
}

func (o *openRequests) add(s *settlement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.all == nil {
		o.all = map[*settlement]struct{}{}
	}
	o.all[s] = struct{}{}
}

func (o *openRequests) remove(s *settlement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.all, s)
}

func (o *openRequests) list() []*settlement {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.all))
}

// settleOpen ends each open request at the cost that it has reported, since it has no status
// to give Settle. It counts those that their own goroutines are settling.
func (e *engine) settleOpen(ctx context.Context) (left int) {
	for some := range slices.Chunk(e.open.list(), settleAtOnce) {
		var settling sync.WaitGroup
		for _, s := range some {
			if !s.close() {
				left++
				continue
			}
			settling.Go(func() {
				background.Run(e.logBackground, func() { s.settle(ctx, func(c *openCost) int64 { return c.cost.Load() }) })
			})
		}
		settling.Wait()
	}
	return left
}
