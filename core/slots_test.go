package core_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestSlotsGoToWaitersInOrderAndWithoutDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.InFlightQueue(2, 4)), time.Now()
		events, starts := testkit.Observe(l), make([]string, 7)
		leaving, leave := context.WithCancel(t.Context())
		defer leave()
		for i, cost := range []int{1, 2, 1, 1, 2, 1, 1} { // the third would fit at once, if it could pass the second
			if i == 6 {
				leave()
				synctest.Wait()
			}
			go func() {
				ctx := t.Context()
				if i == 3 {
					ctx = leaving
				}
				r, err := l.Reserve(ctx, "k", cost)
				starts[i] = fmt.Sprint(time.Since(start))
				switch {
				case errors.Is(err, context.Canceled):
					starts[i] = "left"
				case !r.Allowed:
					starts[i] = fmt.Sprint("retry in ", r.RetryAfter)
				}
				time.Sleep(1001 * time.Millisecond)
				_ = r.Release(ctx)
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		testkit.Equal(t, "the starts", fmt.Sprintf("%q", starts), `["0s" "1.001s" "2.002s" "left" "3.003s" "retry in 1s" "4.004s"]`)
		testkit.Equal(t, "the last one's wait", events.Last().Wait, 4004*time.Millisecond)
	})
}

func TestAWaitForASlotIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.NewGuard([]core.Rule{{Name: "slots", Key: keyfunc.IP(), Limit: core.InFlightQueue(1, 5)}}, core.WithMaxWait(10*time.Second))
		client, slot := core.Client{Address: "203.0.113.7"}, core.Costs{"slots": 1}
		holder, err := g.Reserve(t.Context(), client, slot)
		testkit.NoError(t, err)
		for timeout, want := range map[time.Duration]time.Duration{time.Hour: 10 * time.Second, 3 * time.Second: 3 * time.Second} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			start := time.Now()
			w := testkit.Send(g, testkit.Get(client.Address).WithContext(ctx))
			testkit.Equal(t, "the response", fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After")), fmt.Sprint(http.StatusTooManyRequests, " 1"))
			testkit.Equal(t, "the wait", time.Since(start), want)
			job, err := g.Reserve(ctx, client, slot)
			testkit.Equal(t, "the job's rule", job.Rule, "slots")
			testkit.Equal(t, "the job's context ended first", errors.Is(err, context.DeadlineExceeded), timeout == want)
			cancel()
		}
		testkit.NoError(t, holder.Release(t.Context()))
	})
}

func TestAJobWaitsItsTurnInALeakyBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := core.NewGuard([]core.Rule{{Name: "pace", Key: keyfunc.IP(), Limit: core.LeakyBucket(1, time.Second, 5)}}), time.Now()
		for turn := range 3 {
			job, err := g.Reserve(t.Context(), core.Client{Address: "203.0.113.7"}, nil)
			testkit.NoError(t, err)
			testkit.Equal(t, "allowed", job.Allowed, true)
			testkit.Equal(t, "the start", time.Since(start), time.Duration(turn)*time.Second)
		}
	})
}
