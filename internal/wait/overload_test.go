package wait_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// patiences has each way in which a caller stops waiting after a second.
var patiences = map[string]func(*testing.T) context.Context{
	"hang-up": func(t *testing.T) context.Context { return givingUp(t, time.Second) },
	"deadline": func(t *testing.T) context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		t.Cleanup(cancel)
		return ctx
	},
}

// overload sends 400 callers a second for six seconds, and counts the units served in each second.
func overload(t *testing.T, fleet []waitFunc, patience func(*testing.T) context.Context, mostCost int) (served [8]int64) {
	rng, start := rand.New(rand.NewPCG(3, 3)), time.Now()
	var clients sync.WaitGroup
	for range 2400 {
		wait, cost, ctx := fleet[rng.IntN(len(fleet))], 1+rng.IntN(mostCost), patience(t)
		clients.Go(func() {
			if wait(ctx, cost) {
				atomic.AddInt64(&served[time.Since(start)/time.Second], int64(cost))
			}
		})
		time.Sleep(2500 * time.Microsecond)
	}
	clients.Wait()
	return served
}

func TestOverloadedLimitOnADistantServerKeepsServing(t *testing.T) {
	limits := []core.Limit{
		core.SlidingLog(100, time.Second), core.FixedWindow(100, time.Second), core.SlidingCounter(100, time.Second),
		core.StrictWindow(100, time.Second), core.TokenBucket(100, time.Second, 1),
	}
	if testing.Short() {
		limits = limits[:1]
	}
	for _, limit := range limits {
		for name, patience := range patiences {
			for _, c := range []struct {
				way                 string
				instances, mostCost int
			}{{"limiter", 1, 1}, {"limiter", 2, 3}, {"pacer", 1, 1}} {
				bubble(t, fmt.Sprint(limit, name, c), func(t *testing.T) {
					served := overload(t, deployment{c.instances, 30 * time.Millisecond}.start(c.way, limit), patience, c.mostCost)
					for second, n := range served[1:6] {
						if n < 80 || n > 110 {
							t.Errorf("%d were served in second %d, want about 100", n, second+1)
						}
					}
				})
			}
		}
	}
}

func TestOnlyTheWaitersWhoAreServedAreCharged(t *testing.T) {
	for _, way := range []string{"limiter", "pacer"} {
		for patience := 1005 * time.Millisecond; patience < 1100*time.Millisecond; patience += 10 * time.Millisecond {
			bubble(t, fmt.Sprint(way, patience), func(t *testing.T) {
				s, limit := newServer(30*time.Millisecond), core.SlidingLog(5, time.Second)
				l := core.NewLimiter(limit, s.options()...)
				testkit.NoError(t, l.WaitN(t.Context(), "k", 5))
				wait, ctx := ways[way](limit, s.options()...), givingUp(t, patience)
				served := testkit.CountParallel(9, func(int) bool { return wait(ctx, 1) })
				time.Sleep(300 * time.Millisecond)
				d, err := l.Peek(t.Context(), "k")
				testkit.NoError(t, err)
				testkit.Equal(t, "charged", 5-d.Remaining, served)
			})
		}
	}
}
