package conformance

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func hourly(name string, key core.Key, n int) core.Rule {
	return core.Rule{Name: name, Key: key, Limit: core.SlidingLog(n, time.Hour)}
}

func (b *bench) usage(g *core.Guard, r *http.Request) string {
	b.Helper()
	standings, err := g.Peek(testkit.AsRequest(r))
	testkit.NoError(b, err)
	var lines []string
	for _, s := range standings {
		d := s.Decision
		lines = append(lines, fmt.Sprintf("%s %d/%d %t %v", s.Rule, d.Remaining, d.Limit, d.Allowed, d.RetryAfter))
	}
	return strings.Join(lines, ", ")
}

// routes tests guards of several rules as a paid API uses them.
var routes = []test{
	{"a route's denial costs none of the shared quota", func(b *bench) {
		api := b.guard(hourly("quota", keyfunc.APIKey("Key"), 10))
		reports, r := api.With(hourly("reports", keyfunc.IP(), 2)), testkit.Get(ann, "Key: k")
		testkit.Equal(b, "reports", testkit.Admits(reports, 50, r), 2)
		testkit.Equal(b, "other calls", testkit.Admits(api, 50, r), 8)
		testkit.Equal(b, "reports from elsewhere", testkit.Admits(reports, 5, testkit.Get(bob, "Key: k")), 0)
		testkit.Equal(b, "that address", b.lookup(api, core.Client{Address: bob}), "reports 2/2")
	}},
	{"sibling routes are exact in parallel", func(b *bench) {
		ip := keyfunc.IP()
		api := b.guard(hourly("quota", ip, 30), hourly("burst", ip, 99))
		search := api.With(hourly("search", ip, 99))
		all := []*core.Guard{api, search, search.With(hourly("deep", ip, 3)), api.With(hourly("export", ip, 3))}
		admitted := testkit.CountParallel(200, func(i int) bool { return testkit.Send(all[i%4], testkit.Get(ann)).Code == http.StatusOK })
		testkit.Equal(b, "admitted", admitted, 30)
	}},
	{"unblocking on any route reaches the rules of all, or only those named", func(b *bench) {
		key, client, r := keyfunc.APIKey("Key"), core.Client{APIKey: "k"}, testkit.Get(ann, "Key: k")
		api := b.guard(hourly("month", key, 9))
		search, export := api.With(hourly("search", key, 2)), api.With(hourly("export", key, 3))
		testkit.Equal(b, "admitted", testkit.Admits(search, 5, r)+testkit.Admits(export, 5, r), 5)
		for _, names := range [][]string{nil, {"search", "serach"}} {
			testkit.Equal(b, fmt.Sprint("ErrNoRule for ", names), errors.Is(api.UnblockRules(b.Context(), client, names...), core.ErrNoRule), true)
		}
		testkit.Equal(b, "ErrNoRule for a user", errors.Is(api.UnblockRules(b.Context(), core.Client{User: "k"}, "search"), core.ErrNoRule), true)
		testkit.Equal(b, "at first", b.lookup(search, client), "month 4/9, search 0/2, export 0/3")
		testkit.NoError(b, export.UnblockRules(b.Context(), client, "Search"))
		testkit.Equal(b, "after one rule", b.lookup(api, client), "month 4/9, search 2/2, export 0/3")
		testkit.NoError(b, search.Unblock(b.Context(), client))
		testkit.Equal(b, "after all", b.lookup(export, client), "month 9/9, search 2/2, export 3/3")
	}},
	{"Peek shows a request's own tier, and charges nothing", func(b *bench) {
		burst := hourly("burst", keyfunc.IP(), 2)
		burst.Skip = func(r core.Request) bool { return r.Header("Free") != "" }
		api := b.guard(tiered(core.FixedWindow(3, time.Hour)), burst)
		reports, pro := api.With(hourly("reports", keyfunc.IP(), 1)), onPlan("9/hour fixed-window")
		testkit.Send(api, pro)
		for range 3 {
			testkit.Equal(b, "the usage", b.usage(api, pro), "plan 8/9 true 0s, burst 1/2 true 0s")
		}
		testkit.Equal(b, "admitted", testkit.Admits(reports, 3, pro), 1)
		testkit.Equal(b, "the route's", b.usage(reports, pro), "plan 7/9 true 0s, burst 0/2 false 1h0m0s, reports 0/1 false 1h0m0s")
		testkit.Equal(b, "with a rule skipped", b.usage(api, onPlan("", "Free: yes")), "plan 1/3 true 0s")
		testkit.Equal(b, "unlimited", b.usage(api, onPlan("unlimited")), fmt.Sprintf("plan %d/%[1]d true 0s, burst 0/2 false 1h0m0s", math.MaxInt))
	}},
	{"a blocked limit shows as denied, with a limit of zero", func(b *bench) {
		g, client := b.guard(tiered(core.Blocked())), core.Client{APIKey: "k"}
		testkit.Equal(b, "the limit", g.Status().Rules[0].Limit, core.Blocked())
		testkit.Equal(b, "the usage", b.usage(g, onPlan("")), "plan 0/0 false 0s")
		testkit.Equal(b, "before any use", b.lookup(g, client), "plan 0/0")
		testkit.Equal(b, "admitted on a plan", testkit.Admits(g, 3, onPlan("2/hour")), 2)
		testkit.Equal(b, "on that plan", b.lookup(g, client), "plan 0/2")
		testkit.NoError(b, g.Unblock(b.Context(), client))
		testkit.Equal(b, "admitted again", testkit.Admits(g, 3, onPlan("2/hour")), 2)
	}},
	{"EveryRule lists what each live rule has left", func(b *bench) {
		trial := hourly("trial", keyfunc.IP(), 1)
		trial.DryRun = true
		g := core.NewGuard([]core.Rule{
			{Name: "requests", Key: keyfunc.IP(), Limit: core.FixedWindow(5, time.Minute)},
			trial,
			{Name: "tokens", Key: keyfunc.IP(), Limit: core.TokenBucket(1, time.Second, 100), Cost: costInHeader},
		}, append(b.store(b.T, b.clock), core.WithHeaders(headers.Draft11, headers.EveryRule))...)
		for _, want := range []string{
			`200 "requests";r=4;t=60, "tokens";r=30;t=70 []`,
			`429 "requests";r=4;t=60, "tokens";r=30;t=40 [40]`,
		} {
			w := testkit.Send(g, testkit.Get(ann, "Cost: 70"))
			testkit.Equal(b, "the response", fmt.Sprintf("%d %s [%s]", w.Code, w.Header().Get("RateLimit"), w.Header().Get("Retry-After")), want)
		}
	}},
}
