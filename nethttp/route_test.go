package nethttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func perRoute() *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "route", Key: keyfunc.Route(), Limit: core.SlidingLog(1, time.Hour)}})
}

func muxOf(pattern string, h http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle(pattern, h)
	return mux
}

func statuses(h http.Handler, targets ...string) (all []int) {
	for _, target := range targets {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		all = append(all, w.Code)
	}
	return all
}

var doNothing = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func TestStrippedPrefixIsPartOfTheRoute(t *testing.T) {
	for _, aroundMux := range []bool{true, false} {
		g, outer := perRoute(), http.NewServeMux()
		for _, prefix := range []string{"/v1", "/v2"} {
			var inner http.Handler = muxOf("GET /items/{id}", nethttp.Middleware(g)(doNothing))
			if aroundMux {
				inner = nethttp.Middleware(g)(muxOf("GET /items/{id}", doNothing))
			}
			outer.Handle(prefix+"/", http.StripPrefix(prefix, inner))
		}
		got := statuses(outer, "/v1/items/1", "/v2/items/1", "/v1/items/2?a", "/v1/%69tems/a%2Fb", "http://example.com/v2/items/3")
		testkit.Equal(t, "the statuses", fmt.Sprint(got), "[200 200 429 429 429]")
		testkit.NoError(t, g.Unblock(t.Context(), core.Client{Route: "GET /v1/items/{id}"}))
		testkit.Equal(t, "after Unblock", fmt.Sprint(statuses(outer, "/v1/items/1", "/v2/items/1")), "[200 429]")
	}
}

func TestPatternThatMatchedBeforeStrippingHasItsPrefixOnce(t *testing.T) {
	g := perRoute()
	events := testkit.Observe(g)
	statuses(muxOf("/files/", http.StripPrefix("/files", nethttp.Middleware(g)(doNothing))), "/files/a", "/files/b")
	testkit.Equal(t, "the denied key", events.Last().Key, "route /files/")
}

func TestPrefixesThatAClientChoosesAreBounded(t *testing.T) {
	inner := muxOf("/items", nethttp.Middleware(perRoute())(doNothing))
	outer := muxOf("/{tenant}/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.StripPrefix("/"+r.PathValue("tenant"), inner).ServeHTTP(w, r)
	}))
	admitted := 0
	for i := range 100 {
		if statuses(outer, fmt.Sprintf("/%d/items", i))[0] == http.StatusOK {
			admitted++
		}
	}
	testkit.Equal(t, "admitted", admitted, 17)
}

func TestRouteIsThatOfTheInnermostServeMux(t *testing.T) {
	inner := muxOf("/api/a", doNothing)
	inner.Handle("/api/b", doNothing)
	handler := nethttp.Middleware(perRoute())(muxOf("/api/", inner))
	testkit.Equal(t, "the statuses", fmt.Sprint(statuses(handler, "/api/a", "/api/b", "/api/a")), "[200 200 429]")
}
