package remote

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

const closeEstimatesAfter = 250 * time.Millisecond

// estimates is the stage that spares a request its second call, if its estimate was right and its
// key has plenty left. The server must still hear that the estimate is closed, but only a denial
// would show that it has not. So these are summed, and go with the key's next call or in a batch.
type estimates struct {
	stage
	backend Backend
	memory  *memory.Memory
	log     func(error)

	mu     sync.Mutex
	closed map[estimateKey]store.Adjustment
}

type estimateKey struct {
	rule *store.Rule
	hash uint64
}

func (e *estimates) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, err error) {
	if slices.ContainsFunc(changes, func(a store.Adjustment) bool { return a.Estimate > 0 }) {
		changes = e.holdBack(changes)
	}
	if len(changes) == 0 {
		return false, nil
	}
	return e.stage.Adjust(ctx, changes)
}

// holdBack returns the changes to send now. If any must be, all are.
func (e *estimates) holdBack(changes []store.Adjustment) (now []store.Adjustment) {
	urgent := slices.ContainsFunc(changes, func(a store.Adjustment) bool { return a.Cost > 0 || !a.Plenty || a.DecidedBy != store.ByStore })
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, a := range changes {
		key := estimateKey{a.Limit.Rule, e.memory.Hash(a.Key)}
		if a.Estimate > 0 && a.DecidedBy == store.ByStore {
			a.Estimate += e.closed[key].Estimate
			delete(e.closed, key)
		}
		if urgent {
			now = append(now, a)
			continue
		}
		if e.closed == nil {
			e.closed = map[estimateKey]store.Adjustment{}
			time.AfterFunc(closeEstimatesAfter, func() { e.send(context.Background()) })
		}
		a.Target = a.Clone()
		e.closed[key] = a
	}
	return now
}

// send leaves what fails to the backlog.
func (e *estimates) send(ctx context.Context) {
	e.mu.Lock()
	all := slices.Collect(maps.Values(e.closed))
	e.closed = nil
	e.mu.Unlock()
	sendInBatches(e.backend, all, e.log, func(some []store.Adjustment) { _, _ = e.stage.Adjust(ctx, some) })
}
