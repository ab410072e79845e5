package frameworks

import (
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/suite"
	"github.com/weir-go/weir/nethttp"
)

func startNetHTTP(l net.Listener, app suite.App) (stop func()) {
	guarded := func(guards []*core.Guard, h http.Handler) http.Handler {
		for _, g := range slices.Backward(guards) {
			if app.Stop == nil {
				h = nethttp.Middleware(g)(h)
				continue
			}
			h = nethttp.MiddlewareWith(g, func(w http.ResponseWriter, r *http.Request, stop core.Stop) { app.Stop(suite.OverHTTP(w, r), stop) })(h)
		}
		return h
	}
	mux := http.NewServeMux()
	for _, route := range app.Routes {
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := suite.OverHTTP(w, r)
			x.Raise = func(err error) {
				status := http.StatusInternalServerError
				if app.OnError != nil {
					status = app.OnError(err)
				}
				w.WriteHeader(status)
			}
			route.Handle(x)
		})
		mux.Handle(route.Method+" "+strings.Replace(route.Path, ":id", "{id}", 1), wrapHTTP(app.Outside, guarded(route.Guards, wrapHTTP(app.Inside, handler))))
	}
	router := guarded(app.Use, mux)
	return suite.ServeHTTP(l, app, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		app.Before(suite.OverHTTP(w, r))
		router.ServeHTTP(w, r)
	}))
}

func wrapHTTP(kind suite.Middleware, next http.Handler) http.Handler {
	switch kind {
	case suite.Timeout:
		return http.TimeoutHandler(next, suite.TimeAllowed, "")
	case suite.Recovery:
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if recover() != nil {
					w.WriteHeader(http.StatusInternalServerError)
				}
			}()
			next.ServeHTTP(w, r)
		})
	default:
		return next
	}
}
