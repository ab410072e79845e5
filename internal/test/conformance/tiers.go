package conformance

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// limitInHeader gives the zero Limit to a request that names none.
func limitInHeader(r core.Request) core.Limit {
	limit, _ := core.ParseLimit(r.Header("Limit"))
	return limit
}

func tiered(own core.Limit) core.Rule {
	return core.Rule{Name: "plan", Key: keyfunc.APIKey("Key"), Limit: own, LimitFor: limitInHeader}
}

func onPlan(limit string, header ...string) *http.Request {
	return testkit.Get(ann, append(header, "Key: k", "Limit: "+limit)...)
}

// plans lists the limits that Lookup shows for the key "k", with a star on the current one.
func (b *bench) plans(g *core.Guard) string {
	b.Helper()
	standings, err := g.Lookup(b.Context(), core.Client{APIKey: "k"})
	testkit.NoError(b, err)
	var lines []string
	for _, s := range standings {
		line := fmt.Sprintf("%d/%d", s.Decision.Remaining, s.Decision.Limit)
		if s.Current {
			line += "*"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " ")
}

// crowd has 300 other clients each use a limit of its own, which is more than a rule keeps for good.
func (b *bench) crowd(g *core.Guard, format string) {
	b.Helper()
	for n := 100; n < 400; n++ {
		w := testkit.Send(g, testkit.Get(ann, fmt.Sprint("Key: ", n), "Limit: "+fmt.Sprintf(format, n)))
		testkit.Contains(b, w.Header().Get("RateLimit"), fmt.Sprintf(";r=%d;", n-1))
	}
}

var tiers = []test{
	{"every client gets its own limit, and a limit that returns finds its usage", func(b *bench) {
		b.long()
		g := b.guard(tiered(core.FixedWindow(1, day)))
		for _, limit := range []string{"2/day burst 2", "3/day sliding-log"} {
			testkit.Admits(g, 1, onPlan(limit))
		}
		b.crowd(g, "%d/1d")
		b.crowd(g, "%d/day sliding-log")
		b.clock.Advance(2 * time.Minute)
		testkit.Admits(g, 600, testkit.Get(bob)) // a lap of the sweeper
		testkit.Equal(b, "the standings", b.plans(g), "1/2 2/3*")
		spend := func() int {
			return testkit.Admits(g, 5, onPlan("2/day burst 2")) + testkit.Admits(g, 5, onPlan("3/day sliding-log"))
		}
		testkit.Equal(b, "admitted", spend(), 3)
		testkit.NoError(b, g.Unblock(b.Context(), core.Client{APIKey: "k"}))
		testkit.Equal(b, "admitted after Unblock", spend(), 5)
	}},
	{"Lookup marks the tier that was last charged", func(b *bench) {
		g := b.guard(tiered(core.FixedWindow(3, day)))
		testkit.Equal(b, "at first", b.plans(g), "3/3")
		for _, step := range []struct{ limit, want string }{
			{"", "2/3*"},
			{"9/day fixed-window", "1/3 7/9*"},
			{"", "0/3* 6/9"},
			{"5/min", "0/3 4/5* 6/9"},
			{"", "0/3 4/5* 6/9"}, // a denial is no charge
		} {
			testkit.Send(g, onPlan(step.limit))
			testkit.Equal(b, "after "+step.limit, b.plans(g), step.want)
		}
		b.clock.Advance(time.Hour)
		testkit.Admits(g, 600, testkit.Get(bob))
		testkit.Equal(b, "once the bucket has refilled", b.plans(g), "0/3 5/5* 6/9")
		testkit.NoError(b, g.Unblock(b.Context(), core.Client{APIKey: "k"}))
		testkit.Equal(b, "after Unblock", b.plans(g), "3/3")
		plain := b.guard(core.Rule{Name: "plan", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(3, day)})
		testkit.Equal(b, "without tiers", b.plans(plain), "3/3*")
	}},
	{"settling an earlier request charges its tier, and does not make it the current one", func(b *bench) {
		rule := tiered(core.FixedWindow(3, day))
		rule.Settle = core.AsReported
		g := b.guard(rule)
		testkit.Serve(g, onPlan("9/day burst 9"), func(_ http.ResponseWriter, r *http.Request) {
			testkit.Send(g, onPlan("20/day burst 20"))
			core.SetCost(r.Context(), "plan", 5)
		})
		testkit.Equal(b, "the standings", b.plans(g), "4/9 19/20*")
	}},
	{"a tier's slots are shared with other such tiers, and outlast Unblock", func(b *bench) {
		rule, plans := tiered(core.FixedWindow(3, day)), map[string]core.Limit{"1 in-flight": core.InFlight(1), "2 in-flight": core.InFlight(2)}
		rule.LimitFor = func(r core.Request) core.Limit { return plans[r.Header("Limit")] }
		g := b.guard(rule)
		testkit.Send(g, onPlan(""))
		testkit.Serve(g, onPlan("2 in-flight"), func(http.ResponseWriter, *http.Request) {
			testkit.Equal(b, "the standings", b.plans(g), "1/2* 2/3")
			testkit.NoError(b, g.Unblock(b.Context(), core.Client{APIKey: "k"}))
			testkit.Equal(b, "admitted on a smaller tier", testkit.Admits(g, 1, onPlan("1 in-flight")), 0)
		})
		testkit.Equal(b, "admitted afterwards", testkit.Admits(g, 3, onPlan("1 in-flight")), 3)
	}},
	{"a tier decides as the same limit does alone", func(b *bench) {
		b.long()
		b.each(Limits(7, time.Hour), func(b *bench, limit core.Limit) {
			if limit == core.LeakyBucket(7, time.Hour, 7) {
				return // it would sleep
			}
			g, alone := b.guard(tiered(core.FixedWindow(1000, day))), b.guard(core.Rule{Name: "plan", Key: keyfunc.APIKey("Key"), Limit: limit})
			for i := range 60 {
				b.clock.Advance(time.Duration(i%7) * time.Minute)
				if i%3 == 0 {
					testkit.Send(g, onPlan(""))
				}
				r := onPlan(limit.String())
				testkit.Equal(b, fmt.Sprint("response ", i), fmt.Sprint(testkit.Send(g, r).Header()), fmt.Sprint(testkit.Send(alone, r).Header()))
			}
		})
	}},
	{"an upgrade shows at once, and a window keeps its usage", func(b *bench) {
		g := b.guard(tiered(core.SlidingCounter(3, time.Hour)))
		testkit.Equal(b, "admitted", testkit.Admits(g, 5, onPlan("")), 3)
		h := testkit.Send(g, onPlan("10/hour sliding-counter")).Header()
		testkit.Equal(b, "the headers", h.Get("RateLimit")+" "+h.Get("RateLimit-Policy"), `"plan";r=6;t=2160 "plan";q=10;w=3600`)
		testkit.Equal(b, "admitted after a downgrade", testkit.Admits(g, 5, onPlan("")), 0)
	}},
	{"flipping between tiers wins nothing", func(b *bench) {
		g, admitted := b.guard(tiered(core.TokenBucket(3, time.Hour, 3))), 0
		for range 10 {
			admitted += testkit.Admits(g, 2, onPlan("")) + testkit.Admits(g, 2, onPlan("5/hour"))
		}
		testkit.Equal(b, "admitted", admitted, 3+5)
		testkit.Equal(b, "admitted without a limit", testkit.Admits(g, 20, onPlan("unlimited")), 20)
	}},
	{"a tier combines with Cost and Skip", func(b *bench) {
		rule := tiered(core.FixedWindow(3, time.Hour))
		rule.Cost, rule.Skip = costInHeader, func(r core.Request) bool { return r.Header("Free") != "" }
		g := b.guard(rule)
		testkit.Equal(b, "too costly for the rule's own", testkit.Admits(g, 1, onPlan("", "Cost: 4")), 0)
		testkit.Equal(b, "skipped", testkit.Admits(g, 9, onPlan("9/hour", "Cost: 4", "Free: yes")), 9)
		testkit.Equal(b, "admitted", testkit.Admits(g, 9, onPlan("9/hour", "Cost: 4")), 2)
	}},
}

var dryRuns = []test{
	{"a dry run reports, and is charged only when all admit", func(b *bench) {
		g := b.guard(
			core.Rule{Name: "trial", Key: keyfunc.Global(), Limit: core.SlidingLog(3, time.Hour), DryRun: true},
			core.Rule{Name: "live", Key: keyfunc.IP(), Limit: core.SlidingLog(2, time.Hour)},
		)
		events := testkit.Observe(g)
		testkit.Equal(b, "admitted", testkit.Admits(g, 4, testkit.Get(ann))+testkit.Admits(g, 1, testkit.Get(bob)), 3)
		w := testkit.Send(g, testkit.Get(bob))
		testkit.Equal(b, "the response", fmt.Sprint(w.Code, w.Header()), `200 map[Ratelimit:["live";r=0;t=3600] Ratelimit-Policy:["live";q=2;w=3600]]`)
		testkit.Equal(b, "the events", events.Tally(), "live allowed 4, live denied 2, trial allowed 3, trial denied 1")
	}},
	{"a dry run's queue delays nobody", func(b *bench) {
		g := b.guard(
			core.Rule{Name: "trial", Key: keyfunc.IP(), Limit: core.LeakyBucket(1, 20*time.Second, 9), DryRun: true},
			core.Rule{Name: "live", Key: keyfunc.IP(), Limit: core.LeakyBucket(1000, time.Second, 9)},
		)
		events, start := testkit.Observe(g), time.Now()
		testkit.Equal(b, "admitted", testkit.Admits(g, 3, testkit.Get(ann)), 3)
		testkit.Equal(b, "delayed", time.Since(start) > 19*time.Second, false)
		testkit.Equal(b, "the second wait", events.All()[2].Wait, 20*time.Second)
		testkit.Equal(b, "the events", events.Tally(), "live allowed 3, trial allowed 2, trial denied 1")
	}},
}
