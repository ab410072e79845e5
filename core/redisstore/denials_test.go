package redisstore_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// fleet makes instances that share a name and a server.
type fleet struct {
	*testing.T
	server *redistest.Server
}

func newFleet(t *testing.T) fleet { return fleet{t, redistest.Start(t, redistest.Redis)} }

func (f fleet) options() []core.Option {
	return []core.Option{core.WithStore(redisstore.New(f.server.Client(), patient)), core.WithName("api")}
}

// usedUp returns an instance on which the key "k" has just had its one request.
func (f fleet) usedUp(per time.Duration) *core.Limiter {
	l := core.NewLimiter(core.TokenBucket(1, per, 1), f.options()...)
	testkit.Equal(f, "the first request", allow(f.T, l, "k").Allowed, true)
	return l
}

func (f fleet) reads() int {
	n, err := redistest.Reads(f.server.Admin)
	testkit.NoError(f, err)
	return n
}

// flood repeats a request that is denied, often enough for the instance to remember that.
func (f fleet) flood(admitted func() bool) {
	f.Helper()
	testkit.Slow(f.T) // slowed by the race detector on a busy machine, the requests are no flood
	const requests = 1000
	before := f.reads()
	for range requests {
		if admitted() {
			f.Fatal("the flood was admitted")
		}
	}
	if reads := f.reads() - before; reads > requests/2 {
		f.Errorf("%d denials made Redis read %d keys", requests, reads)
	}
}

func (f fleet) floodKey(l *core.Limiter) {
	f.Helper()
	f.flood(func() bool { return allow(f.T, l, "k").Allowed })
}

func TestFloodOfDenialsIsAnsweredFromMemory(t *testing.T) {
	const callers, each = 8, 5000
	f := newFleet(t)
	instances := []*core.Limiter{f.usedUp(time.Hour), core.NewLimiter(core.TokenBucket(1, time.Hour, 1), f.options()...)}
	before := f.reads()
	testkit.Equal(t, "callers who were always denied, and not by the outage policy", testkit.CountParallel(callers, func(i int) bool {
		for range each {
			if d, err := instances[i%2].Allow(t.Context(), "k"); err != nil || d.Allowed || d.Degraded {
				return false
			}
		}
		return true
	}), callers)
	if reached := f.reads() - before; reached == 0 || reached >= callers*each/50 {
		t.Errorf("%d of %d requests reached Redis, want some, and under 2%%", reached, callers*each)
	}
}

func TestRememberedDenialCountsDown(t *testing.T) {
	f := newFleet(t)
	l := f.usedUp(time.Hour)
	f.floodKey(l)
	const pairs = 20
	fell, last := 0, allow(t, l, "k")
	for range pairs {
		time.Sleep(2 * time.Millisecond)
		d := allow(t, l, "k")
		if d.RetryAfter < last.RetryAfter && d.ResetAfter < last.ResetAfter {
			fell++
		}
		if last = d; d.Limit != 1 || d.Remaining != 0 || d.RetryAfter < 59*time.Minute {
			t.Fatalf("the denial is %+v", d)
		}
	}
	if fell < pairs*3/4 { // a fresh answer from Redis may be a little above the last
		t.Errorf("the waits fell %d times in %d", fell, pairs)
	}
}

func TestFlooderIsAdmittedAtItsRetryAfter(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	l := f.usedUp(250 * time.Millisecond)
	for range 2 {
		// Each denial is a promise, and the earliest binds.
		for promised := time.Now().Add(time.Minute); ; {
			sent := time.Now()
			d := allow(t, l, "k")
			if d.Allowed {
				break
			}
			if late := sent.Sub(promised); late > time.Millisecond {
				t.Fatalf("still denied %v after a RetryAfter", late)
			}
			if at := time.Now().Add(d.RetryAfter); at.Before(promised) {
				promised = at
			}
		}
	}
}

func TestFlooderStillGetsStrikes(t *testing.T) {
	t.Parallel()
	const block = 150 * time.Millisecond
	f := newFleet(t)
	guard := func(n int) *core.Guard {
		return core.NewGuard([]core.Rule{{
			Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(n, time.Hour),
			Penalty: core.Penalty{Block: block, Max: time.Hour, Forgive: time.Hour},
		}}, f.options()...)
	}
	// The second instance has room in its window, so the wait that it sees is the block.
	flooded, watching, r := guard(1), guard(2), testkit.Get(ann)
	testkit.Equal(t, "admitted", testkit.Admits(flooded, 1, r), 1)
	f.flood(func() bool { return testkit.Admits(flooded, 1, r) == 1 })
	testkit.Eventually(t, 10*time.Second, "a third strike", func() bool {
		testkit.Equal(t, "admitted", testkit.Admits(flooded, 100, r), 0)
		standings, err := watching.Lookup(t.Context(), core.Client{Address: ann})
		testkit.NoError(t, err)
		return standings[0].Decision.RetryAfter > 2*block
	})
}

func TestAnotherCostIsNotAnsweredFromMemory(t *testing.T) {
	f := newFleet(t)
	l := core.NewLimiter(core.TokenBucket(1, time.Hour, 5), f.options()...)
	take := func(cost int) core.Decision {
		d, err := l.AllowN(t.Context(), "k", cost)
		testkit.NoError(t, err)
		return d
	}
	take(4)
	f.flood(func() bool { return take(2).Allowed })
	testkit.Equal(t, "the wait for a higher cost", take(4).RetryAfter.Round(time.Hour), 3*time.Hour)
	f.flood(func() bool { return take(2).Allowed })
	testkit.Equal(t, "a lower cost is admitted", take(1).Allowed, true)
}

func TestAnotherLimitIsNotAnsweredFromMemory(t *testing.T) {
	f := newFleet(t)
	g := core.NewGuard([]core.Rule{{
		Name: "plan", Key: keyfunc.IP(), Limit: core.SlidingLog(1, time.Hour),
		LimitFor: func(r core.Request) core.Limit { return core.SlidingLog(1+len(r.Header("Plan")), time.Hour) },
	}}, f.options()...)
	free := testkit.Get(ann)
	testkit.Equal(t, "admitted", testkit.Admits(g, 1, free), 1)
	f.flood(func() bool { return testkit.Admits(g, 1, free) == 1 })
	testkit.Equal(t, "admitted on a higher plan", testkit.Admits(g, 5, testkit.Get(ann, "Plan: pro")), 3)
}

func TestRefundForgetsADenial(t *testing.T) {
	f := newFleet(t)
	g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIP: core.SlidingLog(1, time.Hour)}, f.options()...)
	testkit.Serve(g, testkit.Attempt(ann, "a"), func(_ http.ResponseWriter, r *http.Request) {
		f.flood(func() bool { return testkit.Guesses(g, 1, ann, "b") == 1 })
		core.Succeeded(r.Context())
	})
	testkit.Equal(t, "guesses after the refund", testkit.Guesses(g, 1, ann, "b"), 1)
}

func TestResetFreesAFlooder(t *testing.T) {
	f := newFleet(t)
	here, there := f.usedUp(time.Hour), core.NewLimiter(core.TokenBucket(1, time.Hour, 1), f.options()...)
	f.floodKey(here)
	testkit.NoError(t, here.Reset(t.Context(), "k"))
	testkit.Equal(t, "admitted after a reset on this instance", allow(t, here, "k").Allowed, true)

	f.floodKey(here)
	testkit.NoError(t, there.Reset(t.Context(), "k"))
	for due := time.Now().Add(250 * time.Millisecond); ; {
		overdue := time.Now().After(due)
		if allow(t, here, "k").Allowed {
			break
		} else if overdue {
			t.Fatal("a request was denied that began 250 ms after a reset on another instance")
		}
	}
}

func TestClientWhoIsDeniedNowAndThenAlwaysReachesRedis(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	here, there := f.usedUp(time.Hour), core.NewLimiter(core.TokenBucket(1, time.Hour, 1), f.options()...)
	for range 10 {
		time.Sleep(120 * time.Millisecond)
		for range 4 {
			testkit.Equal(t, "admitted", allow(t, here, "k").Allowed, false)
		}
		testkit.NoError(t, there.Reset(t.Context(), "k"))
		testkit.Equal(t, "admitted after a reset on another instance", allow(t, here, "k").Allowed, true)
	}
}
