package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/gorilla/mux"
	"github.com/labstack/echo/v4"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func TestOtherRoutersWorkThroughNetHTTP(t *testing.T) {
	hello := func(http.ResponseWriter, *http.Request) {}
	onChi, onGorilla := chi.NewRouter(), mux.NewRouter()
	onChi.Use(nethttp.Limit(core.SlidingLog(3, time.Hour), keyfunc.IP()))
	perRoute := onChi.With(nethttp.Limit(core.SlidingLog(1, time.Hour), keyfunc.Route()))
	onGorilla.Use(nethttp.Limit(core.SlidingLog(3, time.Hour), keyfunc.IP()))
	onGorilla.Use(nethttp.Limit(core.SlidingLog(1, time.Hour), keyfunc.Func("route", func(r core.Request) (string, error) {
		return mux.CurrentRoute(new(http.Request).WithContext(r.Context())).GetPathTemplate()
	})))
	for _, pattern := range []string{"/a/{id}", "/b/{id}", "/c/{id}"} {
		perRoute.Get(pattern, hello)
		onGorilla.HandleFunc(pattern, hello)
	}
	for name, router := range map[string]http.Handler{"chi": onChi, "gorilla/mux": onGorilla} {
		var got [4]int
		for i, path := range []string{"/a/1", "/a/2", "/b/1", "/c/1"} {
			w := httptest.NewRecorder()
			router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			got[i] = w.Code
		}
		testkit.Equal(t, name, got, [4]int{200, 429, 200, 429})
	}
}

func TestRouteThatCannotBeKnownIsALogged500(t *testing.T) {
	type middleware = func(http.Handler) http.Handler
	onChi := func(r chi.Router, limit middleware) {
		r.Use(limit, chimiddleware.RequestID)
		r.Get("/items", nothing.ServeHTTP)
	}
	for name, c := range map[string]struct {
		mount  func(*core.Guard) http.Handler
		remedy string
	}{
		"chi's Use": {func(g *core.Guard) http.Handler {
			r := chi.NewRouter()
			onChi(r, nethttp.Middleware(g))
			return http.StripPrefix("/api", r)
		}, "With and not Use"},
		"a sub-router's Use": {func(g *core.Guard) http.Handler {
			r := chi.NewRouter()
			r.Route("/api", func(r chi.Router) { onChi(r, nethttp.Middleware(g)) })
			return r
		}, "With and not Use"},
		"gorilla/mux": {func(g *core.Guard) http.Handler {
			r := mux.NewRouter()
			r.Use(nethttp.Middleware(g))
			r.Handle("/api/items", nothing)
			return r
		}, "CurrentRoute"},
		"middleware before a ServeMux": {func(g *core.Guard) http.Handler {
			return nethttp.Middleware(g)(chimiddleware.RequestID(http.NewServeMux()))
		}, "directly around the ServeMux"},
		"echo's Pre": {func(g *core.Guard) http.Handler {
			e := echo.New()
			e.Pre(echolimit.Middleware(g))
			e.GET("/api/items", echo.WrapHandler(nothing))
			return e
		}, "not with Pre"},
	} {
		log := new(testkit.Log)
		rule := core.Rule{Name: "rule", Key: keyfunc.Join(keyfunc.IP(), keyfunc.Route()), Limit: core.SlidingLog(1, time.Hour)}
		testkit.Equal(t, name, get(c.mount(core.NewGuard([]core.Rule{rule}, core.WithLogger(log.Logger()))), "/api/items").Code, http.StatusInternalServerError)
		testkit.Contains(t, log.String(), c.remedy)
	}
}

func TestRouteIsKnownInAChiGroup(t *testing.T) {
	router := chi.NewRouter()
	router.Route("/api", func(r chi.Router) {
		r.Group(func(r chi.Router) {
			r.Use(nethttp.Middleware(guardOf(1, keyfunc.Route())))
			r.Get("/items", nothing.ServeHTTP)
			r.Get("/files/*", nothing.ServeHTTP)
		})
	})
	got := [3]int{get(router, "/api/items").Code, get(router, "/api/files/a").Code, get(router, "/api/files/b").Code}
	testkit.Equal(t, "the statuses", got, [3]int{200, 200, 429})
}

func TestRealIPInFrontIsALogged500(t *testing.T) {
	log := new(testkit.Log)
	limit := nethttp.Limit(core.SlidingLog(1, time.Hour), keyfunc.IP(keyfunc.TrustProxies("127.0.0.1")), core.WithLogger(log.Logger()))
	server := httptest.NewServer(chimiddleware.RealIP(limit(nothing))) //nolint:staticcheck // programs still use it
	defer server.Close()
	r, err := http.NewRequest(http.MethodGet, server.URL, nil)
	testkit.NoError(t, err)
	r.Header.Set("X-Forwarded-For", "198.51.100.66, 203.0.113.7")
	response, err := server.Client().Do(r)
	testkit.NoError(t, err)
	testkit.NoError(t, response.Body.Close())
	testkit.Equal(t, "the status", response.StatusCode, http.StatusInternalServerError)
	testkit.Contains(t, log.String(), "RealIP")
}
