package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func hourlyByIP(name string, n int) core.Rule {
	return core.Rule{Name: name, Key: keyfunc.IP(), Limit: core.SlidingLog(n, time.Hour)}
}

func queueByIP(name string) core.Rule {
	return core.Rule{Name: name, Key: keyfunc.IP(), Limit: core.LeakyBucket(1, time.Second, 5)}
}

func ruleNames(g *core.Guard) string {
	var names []string
	for _, r := range g.Status().Rules {
		names = append(names, r.Name)
	}
	return fmt.Sprint(names)
}

func TestWithSharesANameOptionsObserversAndStatus(t *testing.T) {
	api := core.NewGuard([]core.Rule{hourlyByIP("quota", 9)}, core.WithName("api"), core.WithHeaders(headers.XRateLimit))
	early := testkit.Observe(api)
	reports := api.With(hourlyByIP("reports", 1))
	late := testkit.Observe(api.With(hourlyByIP("search", 1)))
	testkit.Send(api, testkit.Get(ann))
	testkit.Equal(t, "the header", testkit.Send(reports, testkit.Get(ann)).Header().Get("X-RateLimit-Remaining"), "0")
	for _, events := range []*testkit.Events{early, late} {
		testkit.Equal(t, "the events", events.Tally(), "quota allowed 2, reports allowed 1")
		testkit.Equal(t, "their guard", events.Last().Guard, "api")
	}
	testkit.Equal(t, "the rules", ruleNames(api)+ruleNames(reports), "[quota reports search][quota reports search]")
}

func TestKeylessRequestIsCountedUnderTheAddressThatWithBrings(t *testing.T) {
	api := core.NewGuard([]core.Rule{{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.SlidingLog(3, time.Hour)}})
	route := api.With(core.Rule{Name: "ip", Key: keyfunc.IP(keyfunc.TrustHops(1)), Limit: core.SlidingLog(9, time.Hour)})
	later := api.With(hourlyByIP("later", 9))
	for _, client := range []string{"198.51.100.1", "198.51.100.2"} {
		r := testkit.Get(ann, "X-Forwarded-For: "+client)
		testkit.Equal(t, "admitted of "+client, testkit.Admits(api, 1, r)+testkit.Admits(later, 1, r)+testkit.Admits(route, 9, r), 3)
		testkit.NoError(t, api.Unblock(t.Context(), core.Client{Address: client}))
		testkit.Equal(t, "admitted after Unblock", testkit.Admits(api, 9, r), 3)
	}
}

func TestWithRefusesWrongRulesAndKeepsNoneOfThem(t *testing.T) {
	api := core.NewGuard([]core.Rule{hourlyByIP("quota", 9)})
	queued := api.With(queueByIP("slow"))
	testkit.Panics(t, func() {
		api.With(hourlyByIP("fine", 1), hourlyByIP("QUOTA", 1), hourlyByIP("slow", 1), core.Rule{Name: "bare"})
	},
		"core.Guard.With has 4 problems", `rule 2 ("QUOTA"): duplicate`, `rule 3 ("slow"): duplicate`, "Key is missing")
	testkit.Panics(t, func() { queued.With(queueByIP("slower")) }, "at most one rule may queue")
	login := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email")})
	testkit.Panics(t, func() { login.With(hourlyByIP("more", 1)) }, "login guard")
	testkit.Equal(t, "the rules", ruleNames(api.With().With(hourlyByIP("fine", 1), queueByIP("slower"))), "[quota slow fine slower]")
}

func TestWithQueuesOnlyItsOwnRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := core.NewGuard([]core.Rule{hourlyByIP("quota", 9)})
		slow, start := api.With(queueByIP("slow")).With(hourlyByIP("more", 9)), time.Now()
		testkit.Equal(t, "admitted", testkit.Admits(slow, 3, testkit.Get(ann))+testkit.Admits(api, 3, testkit.Get(ann)), 6)
		testkit.Equal(t, "the wait", time.Since(start), 2*time.Second)
	})
}

func TestWithSettlesItsOwnRulesAndItsParents(t *testing.T) {
	scans := hourlyByIP("scans", 1)
	scans.Settle = core.OnlyStatus(http.StatusNotFound)
	for name, route := range map[string]*core.Guard{
		"its own":      core.NewGuard([]core.Rule{hourlyByIP("quota", 5)}).With(scans),
		"its parent's": core.NewGuard([]core.Rule{scans}).With(hourlyByIP("quota", 5)),
	} {
		testkit.Equal(t, "admitted by "+name, testkit.Admits(route, 9, testkit.Get(ann)), 5)
	}
}

func TestWithIsSafeWhileRequestsRun(t *testing.T) {
	api := core.NewGuard([]core.Rule{hourlyByIP("quota", 10)})
	admitted := testkit.CountParallel(30, func(i int) bool {
		_, err := api.Lookup(t.Context(), core.Client{Address: ann})
		route := api.With(hourlyByIP(fmt.Sprint("route ", i), 1))
		return err == nil && len(route.Status().Rules) > 1 && testkit.Send(route, testkit.Get(ann)).Code == http.StatusOK
	})
	testkit.Equal(t, "admitted", admitted, 10)
	testkit.Equal(t, "rules", len(api.Status().Rules), 31)
}

func TestRouteThatListsEveryRuleAllocatesNothing(t *testing.T) {
	testkit.CountsAllocations(t)
	api := core.NewGuard([]core.Rule{hourlyByIP("quota", 1000)}, core.WithHeaders(headers.Draft11, headers.EveryRule), frozen())
	for _, n := range []int{1, 500} {
		route := api.With(hourlyByIP(fmt.Sprint(n), n))
		handler, w, r := nethttp.Middleware(route)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), new(httptest.ResponseRecorder), testkit.Get(ann)
		testkit.Equal(t, "allocations", testing.AllocsPerRun(100, func() { clear(w.Header()); handler.ServeHTTP(w, r) }), 0)
	}
}
