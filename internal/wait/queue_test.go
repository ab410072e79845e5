package wait_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// ways has each way to wait for the key "k". A pacer's cost is always one.
var ways = map[string]func(core.Limit, ...core.Option) waitFunc{
	"limiter": func(limit core.Limit, opts ...core.Option) waitFunc {
		l := core.NewLimiter(limit, opts...)
		return func(ctx context.Context, cost int) bool { return l.WaitN(ctx, "k", cost) == nil }
	},
	"pacer": func(limit core.Limit, opts ...core.Option) waitFunc {
		p := core.NewPacer(core.NewLimiter(limit, opts...))
		return func(ctx context.Context, _ int) bool { return p.Wait(ctx, "k") == nil }
	},
	"guard": func(limit core.Limit, opts ...core.Option) waitFunc {
		g := core.NewGuard([]core.Rule{{Name: "queue", Key: keyfunc.IP(), Limit: limit, Cost: func(r core.Request) int {
			cost, _ := strconv.Atoi(r.Header("Cost"))
			return cost
		}}}, opts...)
		return func(ctx context.Context, cost int) (ran bool) {
			testkit.Serve(g, testkit.Get(ann, fmt.Sprint("Cost: ", cost)).WithContext(ctx), func(http.ResponseWriter, *http.Request) { ran = true })
			return ran
		}
	},
}

// deployment is some instances, and the round trip to their store. Zero is memory.
type deployment struct {
	instances int
	roundTrip time.Duration
}

var deployments = []deployment{{1, 0}, {1, 30 * time.Millisecond}, {3, 2 * time.Millisecond}, {3, 30 * time.Millisecond}}

func (d deployment) start(way string, limit core.Limit) (fleet []waitFunc) {
	var s *server
	if d.roundTrip > 0 {
		s = newServer(d.roundTrip)
	}
	for range d.instances {
		fleet = append(fleet, ways[way](limit, s.options()...))
	}
	return fleet
}

// bubble is a subtest on a fake clock, which outlasts the calls that it leaves in flight.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f(t)
			time.Sleep(time.Second)
		})
	})
}

// givingUp ends without a deadline, as a client does that hangs up.
func givingUp(t *testing.T, after time.Duration) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(after, cancel)
	return ctx
}

func TestOverloadedQueueKeepsServing(t *testing.T) {
	for way := range ways {
		for _, limit := range []core.Limit{core.LeakyBucket(20, time.Second, 100), core.TokenBucket(20, time.Second, 1)} {
			if way == "guard" && limit != core.LeakyBucket(20, time.Second, 100) {
				continue // only a LeakyBucket makes a request wait
			}
			for _, d := range deployments {
				bubble(t, fmt.Sprint(way, limit, d), func(t *testing.T) {
					fleet, rng, start := d.start(way, limit), rand.New(rand.NewPCG(1, 1)), time.Now()
					var served [12]atomic.Int64
					var clients sync.WaitGroup
					for range 400 {
						wait := fleet[rng.IntN(len(fleet))]
						clients.Go(func() {
							if wait(givingUp(t, time.Second), 1) {
								served[time.Since(start)/time.Second].Add(1)
							}
						})
						time.Sleep(25 * time.Millisecond)
					}
					clients.Wait()
					least := int64(19)
					if d.instances > 1 {
						least = 10 // a place goes unused if its instance has no waiter just then
					}
					var total int64
					for second := range 10 {
						n := served[second].Load()
						if total += n; n < least || n > 21 {
							t.Errorf("%d were served in second %d, want about 20", n, second)
						}
					}
					if total < 175 {
						t.Errorf("%d were served in all, want about 200", total)
					}
				})
			}
		}
	}
}

func TestWaitersWhoAllLeaveLeaveNoQueue(t *testing.T) {
	const crowd = 500
	for _, limit := range []core.Limit{core.LeakyBucket(10, time.Second, 5000), core.TokenBucket(10, time.Second, 1), core.LeakyMeter(11, time.Second, 1)} {
		for name, shared := range map[string]bool{"memory": false, "shared": true} {
			bubble(t, fmt.Sprint(limit, name), func(t *testing.T) {
				var s *server
				if shared {
					s = newServer(2 * time.Millisecond)
				}
				l, ctx := core.NewLimiter(limit, s.options()...), givingUp(t, 10*time.Millisecond)
				testkit.Equal(t, "admitted", testkit.CountParallel(crowd, func(int) bool { return l.Wait(ctx, "k") == nil }), 1)
				if d, err := l.Peek(t.Context(), "k"); err != nil || d.RetryAfter == 0 || d.RetryAfter > 100*time.Millisecond {
					t.Errorf("afterwards, Peek = %+v, %v", d, err)
				}
				if shared && s.calls.Load() > crowd+10 {
					t.Errorf("%d waiters made %d calls", crowd, s.calls.Load())
				}
			})
		}
	}
}

func TestHeldCallsThatLeaveDoNotDelayTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := core.NewPacer(core.NewLimiter(core.TokenBucket(10, time.Second, 10))), time.Now()
		testkit.NoError(t, p.Pause(t.Context(), "k", time.Minute))
		ctx := givingUp(t, time.Second)
		for range 500 {
			go func() { testkit.Equal(t, "a call that left", p.Wait(ctx, "k"), context.Canceled) }()
		}
		synctest.Wait()
		testkit.NoError(t, p.Wait(t.Context(), "k"))
		testkit.Equal(t, "the start", time.Since(start), time.Minute)
	})
}

func TestPanicWhileAPauseIsReadFailsOnlyItsCallers(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		l := core.NewLimiter(core.TokenBucket(10, time.Second, 10), newServer(0).options()...)
		var calls atomic.Int64
		l.Observe(core.Observer{Store: func(core.StoreEvent) {
			if calls.Add(1) == 1 {
				panic("a broken observer")
			}
		}})
		p := core.NewPacer(l)
		testkit.Contains(t, fmt.Sprint(p.Wait(t.Context(), "k")), "a broken observer")
		testkit.NoError(t, p.Wait(t.Context(), "k"))
	})
}

func TestWaitersOfAnyCostMoveUpInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.LeakyBucket(1, time.Second, 99)), time.Now()
		events := testkit.Observe(l)
		var waiters sync.WaitGroup
		for _, w := range []struct{ cost, second int }{{2, 0}, {3, -1}, {5, 2}, {1, -1}, {4, 7}, {1, 11}} {
			waiters.Go(func() {
				if w.second < 0 {
					testkit.Equal(t, "a waiter that left", l.WaitN(givingUp(t, time.Second), "k", w.cost), context.Canceled)
					return
				}
				testkit.Equal(t, "WaitN", l.WaitN(t.Context(), "k", w.cost), nil)
				testkit.Equal(t, "the start", time.Since(start), time.Duration(w.second)*time.Second)
			})
			synctest.Wait()
		}
		waiters.Wait()
		testkit.Equal(t, "the last wait reported", events.Last().Wait, 11*time.Second)
	})
}

func TestPlaceBeforeAnotherInstancesIsKeptForALaterWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, limit, start := newServer(0), core.LeakyBucket(1, time.Minute, 9), time.Now()
		here, there := core.NewLimiter(limit, s.options()...), core.NewLimiter(limit, s.options()...)
		allowed(t, here)
		var waiters sync.WaitGroup
		waiters.Go(func() {
			testkit.Equal(t, "the one that left", here.Wait(givingUp(t, time.Second), "k"), context.Canceled)
		})
		synctest.Wait()
		waiters.Go(func() {
			testkit.Equal(t, "the other instance's", there.Wait(t.Context(), "k"), nil)
			testkit.Equal(t, "its start", time.Since(start), 2*time.Minute)
		})
		time.Sleep(2 * time.Second)
		testkit.NoError(t, here.Wait(t.Context(), "k"))
		testkit.Equal(t, "the later waiter's start", time.Since(start), time.Minute)
		d, err := here.Peek(t.Context(), "k")
		testkit.NoError(t, err)
		testkit.Equal(t, "what is left of the queue", d.ResetAfter, 2*time.Minute)
		waiters.Wait()
	})
}

func TestMovingUpNeverBreaksThePace(t *testing.T) {
	const rate, burst = 30, 5
	for _, d := range deployments {
		for limit, ahead := range map[core.Limit]int{core.LeakyBucket(rate, time.Second, 200): 0, core.TokenBucket(rate, time.Second, burst): burst} {
			bubble(t, fmt.Sprint(limit, d), func(t *testing.T) {
				fleet, rng := d.start("limiter", limit), rand.New(rand.NewPCG(2, 2))
				var mu sync.Mutex
				var paidAt time.Time // of a bucket that is charged at each start
				var served int
				var clients sync.WaitGroup
				for range 1500 {
					wait, cost, ctx := fleet[rng.IntN(len(fleet))], 1+rng.IntN(burst), givingUp(t, time.Duration(rng.Int64N(3e9)))
					clients.Go(func() {
						if !wait(ctx, cost) {
							return
						}
						mu.Lock()
						defer mu.Unlock()
						if owed := time.Until(paidAt); owed > time.Duration(max(ahead-cost, 0))*time.Second/rate+time.Microsecond {
							t.Errorf("a cost of %d started with %v owed", cost, owed)
						} else if owed < 0 {
							paidAt = time.Now()
						}
						paidAt, served = paidAt.Add(time.Duration(cost)*time.Second/rate), served+cost
					})
					time.Sleep(time.Duration(rng.Int64N(80e6)))
				}
				clients.Wait()
				if due := 60 * rate; served < due*2/3 {
					t.Errorf("%d units were served of about %d", served, due)
				}
			})
		}
	}
}

func TestResetStartsANewQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := core.NewLimiter(core.LeakyBucket(1, time.Minute, 9)), time.Now()
		allowed(t, l)
		go func() {
			testkit.Equal(t, "the earlier waiter", l.Wait(givingUp(t, time.Second), "k"), context.Canceled)
		}()
		synctest.Wait()
		testkit.NoError(t, l.Reset(t.Context(), "k"))
		testkit.Equal(t, "admitted", testkit.CountParallel(3, func(int) bool { return l.Wait(t.Context(), "k") == nil }), 3)
		testkit.Equal(t, "the last start", time.Since(start), 2*time.Minute)
	})
}

// strand leaves first with the vacant places from 1 s to 10 s. They end the store's queue, but
// first could not cancel them, since second had a waiter behind them at the time.
func strand(t *testing.T, first, second *core.Limiter) {
	testkit.NoError(t, first.Wait(t.Context(), "k"))
	var waiters sync.WaitGroup
	leaveAfter := func(l *core.Limiter, d time.Duration) {
		waiters.Go(func() { testkit.Equal(t, "Wait", l.Wait(givingUp(t, d), "k"), context.Canceled) })
		synctest.Wait()
	}
	for range 9 {
		leaveAfter(first, 100*time.Millisecond)
	}
	leaveAfter(second, 200*time.Millisecond)
	waiters.Wait()
}

func TestPlacesWhoseTimeHasPassedAreNotUsed(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		s, limit, start := newServer(0), core.LeakyBucket(1, time.Second, 100), time.Now()
		l := core.NewLimiter(limit, s.options()...)
		strand(t, l, core.NewLimiter(limit, s.options()...))
		time.Sleep(time.Until(start.Add(7500 * time.Millisecond)))
		testkit.NoError(t, l.Wait(t.Context(), "k"))
		testkit.Equal(t, "the start", time.Since(start), 8*time.Second)
	})
}

func TestPanicWhileAQueueCancelsPlacesFailsNobody(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		s, limit, log := newServer(0), core.LeakyBucket(1, time.Second, 100), new(testkit.Log)
		l := core.NewLimiter(limit, append(s.options(), core.WithLogger(log.Logger()))...)
		strand(t, l, core.NewLimiter(limit, s.options()...))
		var calls atomic.Int64
		l.Observe(core.Observer{Store: func(core.StoreEvent) {
			if calls.Add(1) == 2 { // the first is the waiter's own
				panic("a broken observer")
			}
		}})
		testkit.NoError(t, l.Wait(t.Context(), "k"))
		testkit.Contains(t, log.String(), "a broken observer")
	})
}
