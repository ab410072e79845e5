package nethttp

import (
	"errors"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/weir-go/weir/core"
)

var errRouteUnknown = errors.New("keyfunc.Route: no router has matched the request yet; put the middleware directly around the ServeMux " +
	"or on a route, which on chi means With and not Use; on gorilla/mux, read mux.CurrentRoute with keyfunc.Func")

// router is what a guard's middleware knows of the routing that is still to come.
type router struct {
	// mux is nil unless the middleware is directly around one.
	mux *http.ServeMux
	// pending says that some other router follows, so the request's Pattern is only where that is mounted.
	pending bool
}

// routerFinder returns a function to call when guard's middleware is put around next. Some routers
// do that for each request, so only a guard that counts by route pays for a look at the stack.
func routerFinder(guard *core.Guard) func(next http.Handler) *router {
	byRoute := slices.ContainsFunc(guard.Status().Rules, func(r core.RuleStatus) bool { return strings.Contains(r.KeyedBy, "route") })
	none := new(router)
	return func(next http.Handler) *router {
		if mux, ok := next.(*http.ServeMux); ok {
			return &router{mux: mux}
		}
		if byRoute && calledByChiUse() {
			return &router{pending: true}
		}
		return none
	}
}

// calledByChiUse reports whether chi is building the middleware that runs before its routing. Nothing
// in a request tells that: under a sub-router's Use, its Pattern is "/api/*", as a route's own may be.
func calledByChiUse() bool {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for {
		frame, more := frames.Next()
		if frame.Function == "github.com/go-chi/chi/v5.(*Mux).updateRouteHandler" {
			return true
		}
		if !more {
			return false
		}
	}
}

// muxSource asks a ServeMux for the pattern, which a request learns only inside it.
type muxSource struct {
	identified
	*router
}

func (s *muxSource) Route() string {
	if s.mux == nil {
		return s.Source.Route()
	}
	if s.Request.Method == http.MethodConnect {
		return "" // the mux may answer with the client's own path
	}
	for mux := s.mux; ; {
		handler, pattern := mux.Handler(s.Request)
		inner, nested := handler.(*http.ServeMux)
		if !nested {
			return pattern
		}
		mux = inner
	}
}

func (s *muxSource) RouteError() error {
	if s.pending || s.mux == nil && s.Request.Pattern == "" {
		return errRouteUnknown
	}
	return nil
}
