package core_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

const ann, bob = "203.0.113.7", "203.0.113.8"

func perIP(limit core.Limit, opts ...core.Option) *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: limit}}, opts...)
}

func frozen() core.Option { return core.WithClock(new(testkit.Clock).Now) }

func TestNewGuardListsEveryProblem(t *testing.T) {
	queue := core.LeakyBucket(1, time.Second, 1)
	testkit.Panics(t, func() {
		core.NewGuard([]core.Rule{
			{},
			{Name: "a", Key: keyfunc.IP(), Limit: queue},
			{Name: "A", Key: keyfunc.IP(), Limit: queue},
			{Name: "line\nbreak", Key: keyfunc.IP(), Limit: core.FixedWindow(1, day)},
		}, core.WithHeaders(headers.Draft11, headers.Draft6), core.WithMaxWait(-1))
	}, "8 problems", `rule 1 (""): Name`, "Key is missing", "Limit is missing", "duplicate Name", "printable", "at most one rule may queue", "clash", "WithMaxWait")
	testkit.Panics(t, func() { core.NewGuard(nil) }, "no rules")
}

func TestRetryAfterRoundsUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{200 * time.Millisecond: "1", time.Second: "1", 1200 * time.Millisecond: "2"} {
		g := perIP(core.SlidingLog(1, wait), frozen())
		testkit.Send(g, testkit.Get(ann))
		testkit.Equal(t, wait.String(), testkit.Send(g, testkit.Get(ann)).Header().Get("Retry-After"), want)
	}
}

func TestAllowedResponseNamesTheRuleNearestExhaustion(t *testing.T) {
	g := core.NewGuard([]core.Rule{
		{Name: "ip", Key: keyfunc.IP(), Limit: core.FixedWindow(3, time.Minute)},
		{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(4, time.Hour)},
	}, frozen())
	testkit.Equal(t, "at first", testkit.Send(g, testkit.Get(ann, "Key: k")).Header().Get("RateLimit"), `"ip";r=2;t=60`)
	testkit.Send(g, testkit.Get(ann, "Key: k"))
	testkit.Equal(t, "later", testkit.Send(g, testkit.Get(bob, "Key: k")).Header().Get("RateLimit"), `"key";r=1;t=3600`)
}

func TestKeylessRequestIsCountedUnderTheFirstIPKey(t *testing.T) {
	g := core.NewGuard([]core.Rule{
		{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(2, day)},
		{Name: "ip", Key: keyfunc.IP(keyfunc.TrustProxies("192.0.2.0/24")), Limit: core.FixedWindow(100, day)},
	}, frozen())
	for _, client := range []string{ann, bob} {
		testkit.Equal(t, "admitted", testkit.Admits(g, 5, testkit.Get("192.0.2.1", "X-Forwarded-For: "+client)), 2)
	}
}

func TestRuleErrorIsALoggedUniform500(t *testing.T) {
	failing := keyfunc.Func("tenant", func(core.Request) (string, error) { return "", errors.New("database down") })
	for cause, rule := range map[string]core.Rule{
		"database down": {Key: failing},
		"negative":      {Key: keyfunc.IP(), Cost: func(core.Request) int { return -1 }},
	} {
		log := new(testkit.Log)
		rule.Name, rule.Limit = "broken", core.FixedWindow(1, day)
		g := core.NewGuard([]core.Rule{rule}, core.WithLogger(log.Logger()))
		for range 3 {
			w := testkit.Send(g, testkit.Get(ann))
			testkit.Equal(t, "the status", w.Code, http.StatusInternalServerError)
			testkit.Lacks(t, w.Body.String(), cause)
		}
		testkit.Equal(t, "lines logged", strings.Count(log.String(), cause), 1)
	}
}

func TestGuardQueuesUpToTheMaximumWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := perIP(core.LeakyBucket(1, 10*time.Second, 100)), time.Now()
		var requests sync.WaitGroup
		for i := range 4 {
			requests.Go(func() {
				testkit.Equal(t, "the status", testkit.Send(g, testkit.Get(ann)).Code, http.StatusOK)
				testkit.Equal(t, "the start", time.Since(start), time.Duration(i)*10*time.Second)
			})
			synctest.Wait()
		}
		testkit.Equal(t, "Retry-After past 30 s", testkit.Send(g, testkit.Get(ann)).Header().Get("Retry-After"), "10")
		requests.Wait()
	})
}

func TestRequestThatLeavesTheQueueNeverRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := perIP(core.LeakyBucket(1, 10*time.Second, 1)), time.Now()
		testkit.Send(g, testkit.Get(ann))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		testkit.Serve(g, testkit.Get(ann).WithContext(ctx), func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
		testkit.Equal(t, "the next status", testkit.Send(g, testkit.Get(ann)).Code, http.StatusOK)
		testkit.Equal(t, "the next start", time.Since(start), 10*time.Second)
	})
}

func TestDecisionIsInTheContextOnlyOnRequest(t *testing.T) {
	for want, opts := range map[bool][]core.Option{false: nil, true: {core.WithDecisionInContext()}} {
		found := !want
		testkit.Serve(perIP(core.FixedWindow(5, day), opts...), testkit.Get(ann), func(_ http.ResponseWriter, r *http.Request) {
			_, found = core.DecisionFrom(r.Context())
		})
		testkit.Equal(t, "found", found, want)
	}
}
