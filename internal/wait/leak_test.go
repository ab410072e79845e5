package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

func TestNothingIsKeptForAKeyOnceItsWaitsAreOver(t *testing.T) {
	for _, text := range []string{"1/s leaky-bucket queue 9", "1/s", "1/s sliding-log"} {
		synctest.Test(t, func(t *testing.T) {
			g := gateInMemory(t, text)
			ctx, cancel := context.WithCancel(t.Context())
			for range 5 {
				go func() { _, _, _ = g.Wait(ctx, "k", 1) }()
			}
			time.Sleep(1500 * time.Millisecond)
			// A place that is not this queue's, as another instance's would be, keeps the vacant ones here.
			if _, err := g.Decide(ctx, "k", newOp(g.Limit, "k", 1, time.Minute), store.Charge); err != nil {
				t.Fatal(err)
			}
			during := keysKept(g)
			cancel()
			time.Sleep(5 * time.Second)
			if after := keysKept(g); during != 1 || after != 0 {
				t.Errorf("%s: %d keys were kept during the waits, and %d after", text, during, after)
			}
		})
	}
}

func gateInMemory(t *testing.T, limit string) *Gate {
	spec, err := limits.Parse(limit)
	if err != nil {
		t.Fatal(err)
	}
	m := memory.New(time.Now, 1000, func(memory.Bound) {})
	local := store.Local{Memory: m}
	decide := func(ctx context.Context, key string, op store.Op, mode store.Mode) (store.Result, error) {
		op.Key = []byte(key)
		out := make([]store.Result, 1)
		err := local.Decide(ctx, []store.Op{op}, out, mode)
		return out[0], err
	}
	return &Gate{Queues: &Queues{Store: local}, Limit: store.NewRule(m, "limit", spec, nil).Default, Memory: m, Decide: decide}
}

func keysKept(g *Gate) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lists.mu.Lock()
	defer g.lists.mu.Unlock()
	return len(g.byKey) + len(g.lists.byKey)
}
