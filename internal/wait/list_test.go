package wait_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestCrowdOnAWindowDoesNotOverloadTheStore(t *testing.T) {
	const crowd = 1000
	for _, way := range []string{"limiter", "pacer"} {
		for limit, due := range map[core.Limit]int{
			core.SlidingLog(50, time.Second): 200, core.FixedWindow(50, time.Second): 200, core.StrictWindow(50, time.Second): 200,
			core.SlidingCounter(50, time.Second): 195, // 50, 49, 49 and 47, since it weighs in the second before
		} {
			bubble(t, fmt.Sprint(way, limit), func(t *testing.T) {
				s := newServer(2 * time.Millisecond)
				s.capacity = 100
				wait, ctx := ways[way](limit, s.options()...), givingUp(t, 3950*time.Millisecond)
				testkit.Equal(t, "admitted", testkit.CountParallel(crowd, func(int) bool { return wait(ctx, 1) }), due)
				if calls := s.calls.Load(); calls > 3*200 {
					t.Errorf("the store had %d calls", calls)
				}
			})
		}
	}
}

func TestWindowServesWaitersInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.SlidingLog(3, time.Second)), time.Now()
		var waiters sync.WaitGroup
		for _, w := range []struct{ cost, second int }{{2, 0}, {3, 1}, {1, 2}, {2, 2}, {0, 0}, {1, 3}} {
			waiters.Go(func() {
				testkit.Equal(t, "WaitN", l.WaitN(t.Context(), "k", w.cost), nil)
				testkit.Equal(t, fmt.Sprint("the start of ", w), time.Since(start), time.Duration(w.second)*time.Second)
			})
			synctest.Wait()
		}
		waiters.Wait()
	})
}

func TestWindowGoesOnWhenItsFirstWaiterLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.SlidingLog(3, time.Hour)), time.Now()
		allowed(t, l)
		go func() { testkit.Equal(t, "the first", l.WaitN(givingUp(t, time.Second), "k", 3), context.Canceled) }()
		synctest.Wait()
		testkit.NoError(t, l.Wait(t.Context(), "k"))
		testkit.Equal(t, "the second's start", time.Since(start), time.Second)
	})
}

func TestWindowRefusesWaitersAsSoonAsTheirDeadlineCannotBeMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.SlidingLog(2, time.Minute), newServer(0).options()...), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		refused := testkit.CountParallel(20, func(int) bool { return errors.Is(l.Wait(ctx, "k"), context.DeadlineExceeded) })
		testkit.Equal(t, "refused", refused, 16)
		testkit.Equal(t, "the time taken", time.Since(start), time.Minute)
	})
}

func TestWindowsWaitersNoticeAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, limit := newServer(0), core.SlidingLog(2, time.Hour)
		here, there := core.NewLimiter(limit, s.options()...), core.NewLimiter(limit, s.options()...)
		start, done := time.Now(), make(chan error)
		testkit.NoError(t, here.WaitN(t.Context(), "k", 2))
		go func() { done <- here.WaitN(t.Context(), "k", 2) }()
		synctest.Wait()
		testkit.NoError(t, errors.Join(here.Reset(t.Context(), "k"), <-done))
		testkit.Equal(t, "the wait after a reset here", time.Since(start), 0)

		go func() { done <- here.Wait(t.Context(), "k") }()
		time.Sleep(time.Second)
		testkit.NoError(t, errors.Join(there.Reset(t.Context(), "k"), here.Wait(t.Context(), "k"), <-done))
		testkit.Equal(t, "the wait after a reset elsewhere, and a newcomer", time.Since(start), time.Second)
	})
}

func TestWindowsWaiterNoticesAResetThatOvertookItsDenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.SlidingLog(1, time.Hour), newServer(0).options()...), time.Now()
		allowed(t, l)
		var overtaken atomic.Bool
		l.Observe(core.Observer{Store: func(core.StoreEvent) {
			if !overtaken.Swap(true) {
				testkit.NoError(t, l.Reset(t.Context(), "k"))
			}
		}})
		testkit.NoError(t, l.Wait(t.Context(), "k"))
		testkit.Equal(t, "the wait", time.Since(start), 0)
	})
}
