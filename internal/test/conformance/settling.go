package conformance

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func (b *bench) reserve(l *core.Limiter, estimate int) *core.Reservation {
	b.Helper()
	r, err := l.Reserve(b.Context(), "k", estimate)
	testkit.NoError(b, err)
	return r
}

// spend makes up to n requests, each of which reports a cost under the rule "tokens", and counts those that ran.
func spend(g *core.Guard, n, cost, status int) (served int) {
	for range n {
		testkit.Serve(g, testkit.Get(ann), func(w http.ResponseWriter, r *http.Request) {
			served++
			core.SetCost(r.Context(), "tokens", cost)
			w.WriteHeader(status)
		})
	}
	return served
}

func costing(n int) func(core.Request) int { return func(core.Request) int { return n } }

var settling = []test{
	{"a reservation ends at its true cost, once", func(b *bench) {
		b.each(bursting(10, time.Minute), func(b *bench, limit core.Limit) {
			l := b.limiter(limit)
			less, more, none := b.reserve(l, 4), b.reserve(l, 1), b.reserve(l, 3)
			testkit.Equal(b, "a negative cost is an error", less.Settle(b.Context(), -1) != nil, true)
			for range 2 {
				testkit.NoError(b, less.Settle(b.Context(), 1))
				testkit.NoError(b, more.Settle(b.Context(), 5))
				testkit.NoError(b, none.Release(b.Context()))
			}
			denied := b.reserve(l, 5)
			testkit.NoError(b, denied.Settle(b.Context(), 9))
			testkit.Equal(b, "the denial, and what is left", fmt.Sprint(denied.Allowed, b.drain(l)), "false 4")
		})
	}},
	{"an overcharge denies the key until its RetryAfter", func(b *bench) {
		b.each(Limits(10, time.Minute), func(b *bench, limit core.Limit) {
			for _, cost := range []int{25, math.MaxInt} {
				l := b.limiter(limit)
				testkit.NoError(b, b.reserve(l, 0).Settle(b.Context(), cost))
				denied := b.reserve(l, 0)
				testkit.Equal(b, "a cost of zero is admitted", denied.Allowed, false)
				b.clock.Advance(denied.RetryAfter - time.Millisecond)
				testkit.Equal(b, "admitted early", b.take(l, 1).Allowed, false)
				b.clock.Advance(2 * time.Millisecond)
				testkit.Equal(b, "admitted on time", b.take(l, 1).Allowed, true)
			}
		})
	}},
	{"charging afterwards stops calls once the tokens are spent", func(b *bench) {
		b.long()
		b.each(bursting(100, time.Minute), func(b *bench, limit core.Limit) {
			g := b.guard(core.Rule{Name: "tokens", Key: keyfunc.IP(), Limit: limit, Cost: costing(0), Settle: core.AsReported})
			testkit.Equal(b, "served", spend(g, 20, 60, http.StatusOK), 2)
		})
	}},
	{"each rule settles by its own function", func(b *bench) {
		rule := func(name string, settle func(core.Result) int) core.Rule {
			return core.Rule{Name: name, Key: keyfunc.IP(), Limit: core.SlidingLog(100, time.Hour), Settle: settle}
		}
		dry := rule("dry", core.OnlyStatus(200))
		dry.DryRun = true
		g := b.guard(rule("plain", nil), rule("requests", core.RefundServerErrors), rule("tokens", core.AsReported), rule("scans", core.OnlyStatus(404)), dry)
		spend(g, 1, 10, http.StatusOK)
		spend(g, 2, 0, http.StatusNotFound)
		spend(g, 4, 5, http.StatusBadGateway)
		testkit.Equal(b, "left", b.lookup(g, core.Client{Address: ann}), "plain 93/100, requests 97/100, tokens 70/100, scans 98/100, dry 99/100")
	}},
	{"a tier is settled under its own limit", func(b *bench) {
		g := b.guard(core.Rule{
			Name: "tokens", Key: keyfunc.IP(), Limit: core.FixedWindow(1, time.Minute), Cost: costing(0), Settle: core.AsReported,
			LimitFor: func(core.Request) core.Limit { return core.TokenBucket(100, time.Hour, 100) },
		})
		spend(g, 1, 30, http.StatusOK)
		testkit.Equal(b, "left", b.lookup(g, core.Client{Address: ann}), "tokens 70/100")
	}},
	{"tiers of every kind settle together, beside dry runs", func(b *bench) {
		tier := func(name string, limit core.Limit, settle func(core.Result) int) core.Rule {
			return core.Rule{Name: name, Key: keyfunc.IP(), Limit: core.Blocked(), Settle: settle, LimitFor: func(core.Request) core.Limit { return limit }}
		}
		trial := tier("trial", core.InFlight(1), nil)
		trial.DryRun = true
		api := b.guard(tier("month", core.Monthly(9, 31, nil), core.RefundServerErrors), tier("tokens", core.Daily(100, nil), core.RefundServerErrors), trial)
		g := api.With(tier("slots", core.InFlight(2), nil))
		testkit.Serve(g, testkit.Get(ann), func(_ http.ResponseWriter, r *http.Request) {
			testkit.Equal(b, "failures served meanwhile", spend(g, 3, 500, http.StatusBadGateway), 3)
			testkit.Equal(b, "left meanwhile", b.lookup(g, core.Client{Address: ann}), "month 8/9, tokens 99/100, trial 0/1, slots 1/2")
			core.SetCost(r.Context(), "tokens", 60)
		})
		testkit.Equal(b, "served afterwards", spend(g, 5, 60, http.StatusOK), 1)
		testkit.NoError(b, api.UnblockRules(b.Context(), core.Client{Address: ann}, "tokens"))
		testkit.Equal(b, "the usage", b.usage(g, testkit.Get(ann)), "month 7/9 true 0s, tokens 100/100 true 0s, trial 1/1 true 0s, slots 2/2 true 0s")
	}},
	{"slots are held until they are settled, whatever is reset", func(b *bench) {
		l := b.limiter(core.InFlight(3))
		two, one := b.reserve(l, 2), b.reserve(l, 1)
		testkit.NoError(b, l.Reset(b.Context(), "k"))
		denied := b.reserve(l, 1)
		testkit.Equal(b, "the denial", fmt.Sprint(denied.Allowed, denied.RetryAfter), "false 1s")
		testkit.NoError(b, denied.Release(b.Context()))
		testkit.NoError(b, two.Settle(b.Context(), 99))
		testkit.NoError(b, two.Release(b.Context()))
		testkit.Equal(b, "free", b.peek(l).Remaining, 2)
		testkit.NoError(b, one.Release(b.Context()))
		testkit.Equal(b, "free", b.peek(l).Remaining, 3)
	}},
	{"a request that finds no slot is charged nothing", func(b *bench) {
		g := b.guard(
			core.Rule{Name: "quota", Key: keyfunc.IP(), Limit: core.SlidingLog(100, time.Hour)},
			core.Rule{Name: "slots", Key: keyfunc.Global(), Limit: core.InFlight(1)},
		)
		testkit.Serve(g, testkit.Get(ann), func(http.ResponseWriter, *http.Request) {
			testkit.Equal(b, "admitted meanwhile", testkit.Admits(g, 40, testkit.Get(ann)), 0)
		})
		testkit.Equal(b, "admitted afterwards", testkit.Admits(g, 2, testkit.Get(ann)), 2)
		testkit.Equal(b, "left", b.lookup(g, core.Client{Address: ann}), "quota 97/100")
	}},
}
