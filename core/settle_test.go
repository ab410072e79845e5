package core_test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/rfc9457"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func settlingRule(settle func(core.Result) int) core.Rule {
	return core.Rule{Name: "tokens", Key: keyfunc.IP(), Limit: core.SlidingLog(10, time.Hour), Settle: settle}
}

var oneSlot = core.Rule{Name: "slots", Key: keyfunc.IP(), Limit: core.InFlight(1)}

func remaining(t *testing.T, g *core.Guard) int {
	t.Helper()
	standings, err := g.Lookup(t.Context(), core.Client{Address: "203.0.113.7"})
	testkit.NoError(t, err)
	return standings[0].Decision.Remaining
}

func TestSlotsThatNothingWouldReleaseAreRefused(t *testing.T) {
	l := core.NewLimiter(core.InFlight(1))
	_, allowed := l.Allow(t.Context(), "k")
	for _, err := range []error{allowed, l.Wait(t.Context(), "k")} {
		testkit.Contains(t, err.Error(), "needs Reserve")
	}
	testkit.Panics(t, func() { core.NewPacer(l) }, "InFlight")
	testkit.Panics(t, func() {
		core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("a"), PerIP: core.InFlight(1)})
	}, "InFlight")
	rule := settlingRule(core.AsReported)
	rule.Limit = core.InFlight(1)
	testkit.Panics(t, func() { core.NewGuard([]core.Rule{rule}) }, "Settle does not apply")

	rule, log := settlingRule(core.AsReported), new(testkit.Log)
	rule.LimitFor = func(core.Request) core.Limit { return core.InFlight(1) }
	g := core.NewGuard([]core.Rule{rule}, core.WithLogger(log.Logger()))
	testkit.Equal(t, "the status", testkit.Send(g, testkit.Get("203.0.113.7")).Code, http.StatusInternalServerError)
	testkit.Contains(t, log.String(), "InFlight")
}

func TestCostsThatCannotBeSettledAreLogged(t *testing.T) {
	log := new(testkit.Log)
	g := core.NewGuard([]core.Rule{settlingRule(core.AsReported)}, core.WithLogger(log.Logger()))
	var ctx context.Context
	testkit.Serve(g, testkit.Get("203.0.113.7"), func(_ http.ResponseWriter, r *http.Request) {
		ctx = r.Context()
		core.SetCost(ctx, "tokens", -5)
	})
	core.SetCost(ctx, "tokens", 5)
	testkit.Contains(t, log.String(), "negative", "the response had ended")
	testkit.Equal(t, "left", remaining(t, g), 9)
}

func TestSetCostOnASkippedRequestIsNoMistake(t *testing.T) {
	rule, log := settlingRule(core.AsReported), new(testkit.Log)
	rule.LimitFor = func(core.Request) core.Limit { return core.Unlimited() }
	g := core.NewGuard([]core.Rule{rule}, core.WithLogger(log.Logger()))
	outer := core.NewGuard([]core.Rule{{Name: "other", Key: rule.Key, Limit: rule.Limit, Settle: core.AsReported}}, core.WithLogger(log.Logger()))
	testkit.Serve(outer, testkit.Get("203.0.113.7"), func(_ http.ResponseWriter, r *http.Request) {
		testkit.Serve(g, r, func(_ http.ResponseWriter, r *http.Request) { core.SetCost(r.Context(), "tokens", 5) })
	})
	testkit.Equal(t, "the log", log.String(), "")
}

func TestPanicInTheUsersCodeLosesNoSlot(t *testing.T) {
	observed := core.NewGuard([]core.Rule{oneSlot})
	observed.Observe(core.Observer{Decision: func(core.Event) { panic("broken") }})
	for _, g := range []*core.Guard{observed, core.NewGuard([]core.Rule{oneSlot, settlingRule(func(core.Result) int { panic("broken") })})} {
		func() {
			defer func() { testkit.Equal(t, "panicked", recover() != nil, true) }()
			testkit.Send(g, testkit.Get("203.0.113.7"))
		}()
		testkit.Equal(t, "free slots", remaining(t, g), 1)
	}
}

func TestDroppedReservationFreesItsSlots(t *testing.T) {
	log := new(testkit.Log)
	l := core.NewLimiter(core.InFlight(2), core.WithLogger(log.Logger()))
	kept, _ := l.Reserve(t.Context(), "k", 1)
	_, _ = l.Reserve(t.Context(), "k", 1)
	testkit.Eventually(t, 30*time.Second, "one slot to be free", func() bool {
		runtime.GC()
		d, _ := l.Peek(t.Context(), "k")
		return d.Remaining == 1
	})
	testkit.Contains(t, log.String(), "dropped unsettled")
	testkit.NoError(t, kept.Release(t.Context()))
}

func TestBlockedAdmitsNothing(t *testing.T) {
	free := func(core.Request) int { return 0 }
	for _, g := range []*core.Guard{
		core.NewGuard([]core.Rule{{Name: "a", Key: keyfunc.IP(), Limit: core.Blocked()}}),
		core.NewGuard([]core.Rule{{Name: "a", Key: keyfunc.IP(), Limit: core.Unlimited(), Cost: free, LimitFor: func(core.Request) core.Limit { return core.Blocked() }}}),
		core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIP: core.Blocked()}),
	} {
		w := testkit.Send(g, testkit.Attempt("203.0.113.7", "ann"))
		testkit.Equal(t, "the status", w.Code, http.StatusTooManyRequests)
		testkit.Equal(t, "Retry-After", w.Header().Get("Retry-After"), "")
		testkit.Equal(t, "the type", w.Header().Get("Content-Type"), rfc9457.MediaType)
		testkit.Equal(t, "the body blames the limit, not the cost", strings.Contains(w.Body.String(), "admits no such requests"), true)
	}
}

func TestEstimateStandsIfLeavingMayHaveHiddenAStatusThatCosts(t *testing.T) {
	for code, want := range map[int]int{http.StatusOK: 9, http.StatusBadGateway: 9, http.StatusNotFound: 10} {
		g := core.NewGuard([]core.Rule{settlingRule(core.OnlyStatus(code))})
		ctx, leave := context.WithCancel(t.Context())
		testkit.Serve(g, testkit.Get("203.0.113.7").WithContext(ctx), func(http.ResponseWriter, *http.Request) { leave() })
		testkit.Equal(t, "left under "+http.StatusText(code), remaining(t, g), want)
	}
}
