package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

// plan is what a customer has bought. Its bucket is too slow to refill during a test.
type plan struct{ requests, monthly core.Limit }

func newPaidAPI(plans *sync.Map, store core.Store) *core.Guard {
	planned := func(pick func(plan) core.Limit) func(context.Context, core.Client) (core.Limit, error) {
		return func(_ context.Context, c core.Client) (core.Limit, error) {
			stored, _ := plans.Load(c.APIKey)
			bought, _ := stored.(plan)
			return pick(bought), nil
		}
	}
	key := keyfunc.FirstOf(keyfunc.APIKey("Key"), keyfunc.IP())
	return core.NewGuard([]core.Rule{
		{Name: "ip", Key: keyfunc.IP(), Limit: core.TokenBucket(100, time.Second, 200)},
		{Name: "requests", Key: key, Limit: core.TokenBucket(1, time.Hour, 5), Plan: planned(func(p plan) core.Limit { return p.requests })},
		{Name: "monthly", Key: key, Limit: core.Monthly(50, 1, nil), Plan: planned(func(p plan) core.Limit { return p.monthly }), Settle: core.AsReported},
	}, core.WithName("api"), core.WithStore(store))
}

// usageOf asks a service's /usage, and returns what is left under each rule of a plan, in the page's words.
func usageOf(t *testing.T, api *core.Guard, key string) (left map[string]string) {
	w := httptest.NewRecorder()
	http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		standings, err := api.Peek(nethttp.Request(r))
		testkit.NoError(t, err)
		byRule := map[string]string{}
		for _, s := range standings[1:] {
			byRule[s.Rule] = fmt.Sprintf("%d of %d", s.Decision.Remaining, s.Decision.Limit)
			if words, ok := map[core.Limit]string{core.Blocked(): "nothing", core.Unlimited(): "no limit"}[s.Limit]; ok {
				byRule[s.Rule] = words
			}
		}
		testkit.NoError(t, json.NewEncoder(w).Encode(byRule))
	}).ServeHTTP(w, testkit.Get(customer, "Key: "+key))
	testkit.NoError(t, json.Unmarshal(w.Body.Bytes(), &left))
	testkit.Equal(t, "rules in /usage", len(left), 2)
	return left
}

func TestLookupAgreesWithUsageOnEachPlanAndInstance(t *testing.T) {
	server, plans := redistest.Start(t, redistest.Redis), new(sync.Map)
	pro := plan{core.TokenBucket(1, time.Hour, 100), core.Monthly(900, 15, nil)}
	plans.Store("pro-key", pro)
	plans.Store("unpaid-key", plan{monthly: core.Blocked()})
	plans.Store("staff-key", plan{core.Unlimited(), core.Unlimited()})
	var fleet [2]*core.Guard
	var operators [2]*operator
	for i := range fleet {
		fleet[i] = newPaidAPI(plans, redisstore.New(server.Client(), redisstore.WithTimeout(5*time.Second)))
		operators[i] = newOperator(t, pageOf(fleet[i]), 1280)
	}
	// check also sends the customer's next request, always to the first instance.
	check := func(key, verdict string) {
		t.Helper()
		for i, o := range operators {
			o.lookUp("apiKey", key, verdict)
			for rule, left := range usageOf(t, fleet[1-i], key) {
				o.do(until(fmt.Sprintf(`[...standings.rows].some(r => r.cells[0].innerText == "api › %s" && r.cells[4].firstChild.data == %q)`, rule, left)))
			}
		}
		admitted := testkit.Admits(fleet[0], 1, testkit.Get(customer, "Key: "+key))
		testkit.Equal(t, key+" is admitted", admitted == 1, strings.HasPrefix(verdict, "Nothing"))
		for _, o := range operators {
			o.do(matches("#message .good", admitted))
		}
	}
	const green = "Nothing in api blocks"
	check("pro-key", green)
	check("staff-key", green)
	check("unpaid-key", "api › monthly admits nothing")
	testkit.Admits(fleet[0], 4, testkit.Get(customer, "Key: free-key"))
	check("free-key", green)
	check("free-key", "Blocked by api › requests")

	plans.Store("free-key", pro)
	plans.Store("unpaid-key", pro)
	plans.Store("pro-key", plan{pro.requests, core.Blocked()})
	check("free-key", green)
	check("unpaid-key", green)
	check("pro-key", "Blocked by api › monthly")
}
