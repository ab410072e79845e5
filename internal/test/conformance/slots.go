package conformance

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

var oneSlot = core.Costs{"slots": 1}

// fillQueue starts one waiter more than a queue of one holds, so that the denial of
// either shows that the other is waiting. It returns that one's result.
func fillQueue[T any](b *bench, wait func() (_ T, allowed bool)) <-chan T {
	b.Helper()
	results, denied := make(chan T, 2), make(chan struct{}, 2)
	for range 2 {
		go func() {
			if result, allowed := wait(); allowed {
				results <- result
			} else {
				denied <- struct{}{}
			}
		}()
	}
	select {
	case <-denied:
	case <-results:
		b.Fatal("a waiter got a slot that was taken")
	}
	return results
}

func (b *bench) queueJob(g *core.Guard) <-chan *core.Job {
	return fillQueue(b, func() (*core.Job, bool) {
		job, err := g.Reserve(b.Context(), customer, oneSlot)
		return job, job.Allowed || err != nil
	})
}

var slotQueues = []test{
	{"a reservation waits for a slot, unless the queue is full", func(b *bench) {
		l := b.limiter(core.InFlightQueue(1, 1))
		reserve := func() (*core.Reservation, bool) {
			r, err := l.Reserve(b.Context(), "k", 1)
			return r, r.Allowed || err != nil
		}
		holder, _ := reserve()
		waiter := fillQueue(b, reserve)
		testkit.NoError(b, holder.Release(b.Context()))
		holder = <-waiter
		testkit.Equal(b, "the waiter is allowed", holder.Allowed, true)

		ctx, cancel := context.WithTimeout(b.Context(), 20*time.Millisecond)
		defer cancel()
		if late, err := l.Reserve(ctx, "k", 1); late.Allowed || !errors.Is(err, context.DeadlineExceeded) {
			b.Errorf("a waiter whose deadline passed got %+v, %v", late, err)
		}
		testkit.NoError(b, holder.Release(b.Context()))
	}},
	{"a waiter holds no other rule's charge or slot", func(b *bench) {
		g := b.guard(perCustomer("calls", core.FixedWindow(9, day)), perCustomer("slots", core.InFlightQueue(1, 1)), perCustomer("other", core.InFlight(5)))
		holder := b.job(g, oneSlot)
		statuses := fillQueue(b, func() (int, bool) {
			status := testkit.Send(g, testkit.Get(ann, "Key: k")).Code
			return status, status != http.StatusTooManyRequests
		})
		testkit.Eventually(b, 10*time.Second, "only the holder's charges", func() bool { // shards are charged in turn, and then refunded
			return b.lookup(g, customer) == "calls 8/9, slots 0/1, other 5/5"
		})
		testkit.NoError(b, holder.Settle(b.Context(), nil))
		testkit.Equal(b, "the waiter's status", <-statuses, http.StatusOK)
		testkit.Equal(b, "afterwards", b.lookup(g, customer), "calls 7/9, slots 1/1, other 5/5")
	}},
	{"another rule denies a newcomer at once, and a waiter when its turn comes", func(b *bench) {
		g := b.guard(perCustomer("calls", core.FixedWindow(2, day)), perCustomer("slots", core.InFlightQueue(1, 1)))
		holder := b.job(g, oneSlot)
		waiter := fillQueue(b, func() (string, bool) {
			job, _ := g.Reserve(b.Context(), customer, oneSlot)
			return job.Rule, job.Rule != "slots"
		})
		testkit.Eventually(b, 10*time.Second, "the last call to be spent", func() bool { return b.job(g, nil).Allowed })
		testkit.Equal(b, "the newcomer's rule", b.job(g, oneSlot).Rule, "calls")
		testkit.NoError(b, holder.Settle(b.Context(), nil))
		testkit.Equal(b, "the waiter's rule", <-waiter, "calls")
	}},
	{"waiting for a slot earns no strike, but a full queue does", func(b *bench) {
		rule := perCustomer("slots", core.InFlightQueue(1, 1))
		rule.Penalty = core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour}
		g := b.guard(rule)
		holder := b.job(g, oneSlot)
		time.AfterFunc(50*time.Millisecond, func() { _ = holder.Release(context.Background()) })
		next := b.job(g, oneSlot)
		testkit.Equal(b, "the waiter is allowed", next.Allowed, true)
		b.queueJob(g)
		testkit.NoError(b, next.Release(b.Context()))
		testkit.Equal(b, "the block", b.job(g, oneSlot).RetryAfter, time.Hour)
	}},
	{"a crowd that fits the queues is served, within each limit", func(b *bench) {
		g := b.guard(perCustomer("slots", core.InFlightQueue(2, 20)), core.Rule{Name: "all", Key: keyfunc.Global(), Limit: core.InFlightQueue(3, 20)})
		var all atomic.Int64
		var each [2]atomic.Int64
		served := testkit.CountParallel(20, func(i int) bool {
			return testkit.Serve(g, testkit.Get(ann, []string{"Key: a", "Key: b"}[i%2]), func(http.ResponseWriter, *http.Request) {
				defer all.Add(-1)
				defer each[i%2].Add(-1)
				if together, own := all.Add(1), each[i%2].Add(1); together > 3 || own > 2 {
					b.Errorf("%d run at once, and %d of one key", together, own)
				}
				time.Sleep(time.Millisecond)
			}).Code == http.StatusOK
		})
		testkit.Equal(b, "served", served, 20)
	}},
}
