package core_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func dailyGuard(n int) *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "quota", Key: keyfunc.IP(), Limit: core.Daily(n, nil)}}, frozen())
}

func annHasUsed(t *testing.T, g *core.Guard) int {
	standings, err := g.Lookup(t.Context(), core.Client{Address: ann})
	testkit.NoError(t, err)
	return standings[0].Decision.Limit - standings[0].Decision.Remaining
}

func copyTo(r *http.Request, path string) *http.Request {
	r = r.WithContext(r.Context())
	r.URL = &url.URL{Path: path}
	return r
}

func TestWhatCountsAsTheSameRequest(t *testing.T) {
	clone := func(r *http.Request) *http.Request { return r.Clone(r.Context()) }
	for name, c := range map[string]struct {
		pass            func(*http.Request) *http.Request
		served, stopped int // the charges when it meets the guard again, and when another stops it
	}{
		"a clone": {clone, 1, 0},
		"a target that is respelt in place, as by echo's AddTrailingSlash": {func(r *http.Request) *http.Request {
			r.RequestURI, r.URL.Path = "/v1/a/", "/v1/a/"
			return r
		}, 1, 0},
		"a copy without a prefix, as from StripPrefix":                {func(r *http.Request) *http.Request { return copyTo(r, "/a") }, 1, 0},
		"a copy with another path, which may be the first of a batch": {func(r *http.Request) *http.Request { return copyTo(r, "/item") }, 1, 1},
		"a clone with another path, which may be the first of a batch": {func(r *http.Request) *http.Request {
			r = clone(r)
			r.URL.Path = "/item"
			return r
		}, 1, 1},
		"a new request with the same context and header": {func(r *http.Request) *http.Request {
			sub, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "/", nil)
			sub.Header, sub.RemoteAddr = r.Header, r.RemoteAddr
			return sub
		}, 2, 1},
	} {
		through := func(outer, inner *core.Guard) int {
			testkit.Serve(outer, copyTo(testkit.Get(ann), "/v1/a"), func(w http.ResponseWriter, r *http.Request) {
				clear(w.Header())
				nethttp.Middleware(inner)(http.NotFoundHandler()).ServeHTTP(w, c.pass(r))
			})
			return annHasUsed(t, outer)
		}
		g, blocked := dailyGuard(9), core.NewGuard([]core.Rule{{Name: "none", Key: keyfunc.IP(), Limit: core.Blocked()}})
		testkit.Equal(t, name+", served", through(g, g), c.served)
		testkit.Equal(t, name+", stopped", through(dailyGuard(9), blocked), c.stopped)
	}
}

func TestABatchWhoseFirstItemIsDeniedPaysForTheRest(t *testing.T) {
	denied := nethttp.Limit(core.Blocked(), keyfunc.IP())(http.NotFoundHandler())
	for name, c := range map[string]struct {
		path   string
		settle func(core.Result) int
		rest   http.Handler
		want   int
	}{
		"an item with no guard":    {"/item", nil, http.NotFoundHandler(), 1},
		"an item that is admitted": {"/batch", nil, nethttp.Middleware(dailyGuard(9))(http.NotFoundHandler()), 1},
		"the same, under Settle":   {"/batch", core.AsReported, nethttp.Middleware(dailyGuard(9))(http.NotFoundHandler()), 1},
		"an item that reports a cost": {"/batch", core.AsReported, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			core.SetCost(r.Context(), "quota", 7)
		}), 7},
		"an item that is denied too": {"/batch", nil, denied, 0},
	} {
		g := core.NewGuard([]core.Rule{{Name: "quota", Key: keyfunc.IP(), Limit: core.Daily(9, nil), Settle: c.settle}}, frozen())
		testkit.Serve(g, copyTo(testkit.Get(ann), "/batch"), func(w http.ResponseWriter, r *http.Request) {
			denied.ServeHTTP(w, copyTo(r, c.path))
			c.rest.ServeHTTP(w, copyTo(r, c.path))
		})
		testkit.Equal(t, name, annHasUsed(t, g), c.want)
	}
}

func TestARoutesGuardDoesNotAskItsParentsPlanAgain(t *testing.T) {
	asked := 0
	api := core.NewGuard([]core.Rule{{Name: "plan", Key: keyfunc.IP(), Limit: bucketOf(1), Plan: func(context.Context, core.Client) (core.Limit, error) {
		asked++
		return bucketOf(5), nil
	}}}, frozen())
	route := nethttp.Middleware(api.With(core.Rule{Name: "route", Key: keyfunc.IP(), Limit: bucketOf(9)}))(http.NotFoundHandler())
	testkit.Contains(t, testkit.Serve(api, testkit.Get(ann), route.ServeHTTP).Header().Get("RateLimit"), `"plan";r=4;`)
	testkit.Equal(t, "calls of Plan", asked, 1)
}

func TestARoutesPlanThatFailsKeepsOnlyItsParentsRates(t *testing.T) {
	api := core.NewGuard([]core.Rule{
		{Name: "quota", Key: keyfunc.IP(), Limit: core.Daily(9, nil)},
		{Name: "settled", Key: keyfunc.IP(), Limit: bucketOf(9), Settle: core.AsReported},
		{Name: "rate", Key: keyfunc.IP(), Limit: bucketOf(9)},
	}, frozen(), core.WithLogger(new(testkit.Log).Logger()))
	route := api.With(core.Rule{Name: "plan", Key: keyfunc.IP(), Limit: bucketOf(9), Plan: planned(core.Limit{}, errors.New("away"))})
	w := testkit.Serve(api, testkit.Get(ann), nethttp.Middleware(route)(http.NotFoundHandler()).ServeHTTP)
	testkit.Equal(t, "the status", w.Code, http.StatusServiceUnavailable)
	standings, err := api.Peek(testkit.AsRequest(testkit.Get(ann)))
	testkit.NoError(t, err)
	for i, want := range []int{9, 9, 8} {
		testkit.Equal(t, "left under "+standings[i].Rule, standings[i].Decision.Remaining, want)
	}
}

func TestARequestWithNoIdentityIsAlwaysCharged(t *testing.T) {
	g := dailyGuard(9)
	testkit.Serve(g, testkit.Get(ann), func(w http.ResponseWriter, r *http.Request) {
		for range 3 {
			core.Start(g, nethttp.Source{Request: r}, nethttp.Header(w.Header()), false)
		}
	})
	testkit.Equal(t, "used", annHasUsed(t, g), 4)
}

func TestAPanicLeavesNoRecordForAWriterThatIsReused(t *testing.T) {
	g, w, r := dailyGuard(9), httptest.NewRecorder(), testkit.Get(ann)
	handler := nethttp.Middleware(g)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("broken") }))
	for range 3 {
		testkit.Panics(t, func() { handler.ServeHTTP(w, r) }, "broken")
	}
	testkit.Equal(t, "used", annHasUsed(t, g), 3)
}

// Timeout middleware that shares its header returns while the guards inside it still read the record.
func TestAHandlerThatOutlivesAnOuterGuardKeepsItsRecord(t *testing.T) {
	outer, middle := dailyGuard(999), dailyGuard(999)
	var handlers sync.WaitGroup
	for range 100 {
		entered, returned := make(chan struct{}), make(chan struct{})
		late := nethttp.Middleware(middle)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(entered)
			<-returned
			nethttp.Middleware(outer)(http.NotFoundHandler()).ServeHTTP(w, r)
		}))
		testkit.Serve(outer, testkit.Get(ann), func(w http.ResponseWriter, r *http.Request) {
			handlers.Go(func() { late.ServeHTTP(w, r) })
			<-entered
		})
		testkit.Send(outer, testkit.Get(bob))
		close(returned)
	}
	handlers.Wait()
	testkit.Equal(t, "used", annHasUsed(t, outer), 100)
}

func TestSetCostReachesEachKeyOfOneRequest(t *testing.T) {
	g := core.NewGuard([]core.Rule{{Name: "cost", Key: keyfunc.APIKey("Key"), Limit: core.Daily(99, nil), Settle: core.AsReported}}, frozen())
	inner := nethttp.Middleware(g)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { core.SetCost(r.Context(), "cost", 7) }))
	testkit.Serve(g, testkit.Get(ann), func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Key", "k")
		inner.ServeHTTP(w, r)
	})
	standings, err := g.Lookup(t.Context(), core.Client{APIKey: "k"})
	testkit.NoError(t, err)
	testkit.Equal(t, "used by the address and the key", fmt.Sprint(annHasUsed(t, g), 99-standings[0].Decision.Remaining), "7 7")
}

func TestBeginWithoutARequestTakesOverAcrossATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		login, checked := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email")}), 0
		handler := http.TimeoutHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if a, _ := login.Begin(r.Context(), netip.MustParseAddr(ann), "ann"); a.Allowed {
				checked++
			}
		}), time.Second, "")
		for range 9 {
			testkit.Serve(login, testkit.Attempt(ann, "ann"), handler.ServeHTTP)
		}
		testkit.Equal(t, "guesses", checked, 5)
	})
}
