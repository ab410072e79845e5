package admin_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestLookupHasTheTruePlan(t *testing.T) {
	for _, own := range []core.Limit{core.SlidingLog(1, time.Hour), core.Unlimited(), core.Blocked()} {
		var plan core.Limit
		g := stopped(core.Rule{Name: "plan", Key: apiKey, Limit: own, Plan: func(_ context.Context, c core.Client) (core.Limit, error) {
			testkit.Equal(t, "Plan's client is one key", c.APIKey == "k" && c.Address == "" || c.APIKey == "" && c.Address == ann, true)
			return plan, nil
		}})
		d, request := newDesk(t, g), testkit.Get(ann, "Key: k")
		standing := func() string {
			r := d.post("lookup", `{"apiKey":" k","address":"`+ann+`"}`)
			testkit.Equal(t, "standings", len(r.Standings), 1)
			return fmt.Sprint(r.Standings[0].Limit, ": ", r.Standings[0].Effect, " ", r.Standings[0].Remaining)
		}
		plan = core.TokenBucket(1, time.Hour, 3)
		testkit.Equal(t, "before any request", standing(), "1/hour burst 3: allows 3")
		testkit.Equal(t, "admitted", testkit.Admits(g, 4, request), 3)
		testkit.Equal(t, "used up", standing(), "1/hour burst 3: denies 0")
		plan = core.TokenBucket(1, time.Hour, 5)
		testkit.Equal(t, "upgraded", standing(), "1/hour burst 5: allows 2")
		d.post("unblock", byKey)
		testkit.Equal(t, "unblocked", standing(), "1/hour burst 5: allows 5")
		plan = core.Blocked()
		testkit.Equal(t, "suspended", standing(), "blocked: denies 0")
		testkit.Equal(t, "admitted", testkit.Admits(g, 1, request), 0)
		plan = core.Unlimited()
		testkit.Equal(t, "let off", standing(), "unlimited: allows 0")
		testkit.Equal(t, "the suspension's denial stands", d.post("lookup", byKey).Denials[0].Stands, false)
	}
}

func TestAPlanThatNoSeenCostFitsIsNotOpen(t *testing.T) {
	plan, cost := core.Daily(100, nil), 20
	g := stopped(core.Rule{
		Name: "tokens", Key: apiKey, Limit: plan, Cost: func(core.Request) int { return cost },
		Plan: func(context.Context, core.Client) (core.Limit, error) { return plan, nil },
	})
	d, other := newDesk(t, g), testkit.Get(ann, "Key: other")
	testkit.Admits(g, 1, other)
	plan = core.Daily(10, nil)
	testkit.Equal(t, "when every request has cost 20", d.post("lookup", byKey).effects(), "tokens mayNotFit")
	plan, cost = core.Daily(100, nil), 5
	testkit.Admits(g, 1, other)
	plan = core.Daily(10, nil)
	testkit.Equal(t, "when one has cost 5", d.post("lookup", byKey).effects(), "tokens allows")
}

func TestFailedPlanFailsOnlyItsGuard(t *testing.T) {
	for want, plan := range map[string]func(context.Context, core.Client) (core.Limit, error){
		"no database": func(context.Context, core.Client) (core.Limit, error) { return core.Limit{}, errors.New("no database") },
		"-1":          func(context.Context, core.Client) (core.Limit, error) { return core.SlidingLog(-1, time.Hour), nil },
	} {
		rule := core.Rule{Name: "plan", Key: apiKey, Limit: core.SlidingLog(1, time.Hour), Plan: plan}
		other := core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: rule.Limit}})
		d, both := newDesk(t, stopped(rule), other), `{"apiKey":"k","address":"`+ann+`"}`
		w := d.send(testkit.Post(ann, "/?action=lookup", both, asJSON))
		testkit.Equal(t, "status", w.Code, http.StatusServiceUnavailable)
		testkit.Contains(t, w.Body.String(), `"troubles":[{"guard":"api","error":"rule \"plan\": `, want, `"guard":"default","rule":"ip"`)
		d.post("unblock", both) // which needs no plan

		rule.DryRun = true
		testkit.Equal(t, "beside a dry run", newDesk(t, stopped(rule), other).post("lookup", both).effects(), "ip allows")
	}
}
