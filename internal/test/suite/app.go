// Package suite is the behaviour that every adapter must show, as tests over
// real sockets. It imports no framework: each supplies a [Framework].
package suite

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/nethttp"
)

// Framework serves an App through one framework and its adapter.
type Framework struct {
	Name  string
	Start func(net.Listener, App) (stop func())
	// Fasthttp says that the server is fasthttp's, and not net/http's.
	Fasthttp bool
	// Lacks is the middleware that the framework does not come with.
	Lacks []Middleware
	// TimeoutRaces says that its Timeout shares the response with a handler that runs on.
	TimeoutRaces bool
}

// App is an application that any framework can serve.
type App struct {
	// Before is middleware that runs ahead of every guard.
	Before func(Exchange)
	// Use guards the whole router.
	Use    []*core.Guard
	Routes []Route
	// Stop, if set, answers what the routes' guards stop.
	Stop func(Exchange, core.Stop)
	// WriteTimeout is the server's.
	WriteTimeout time.Duration
	// Outside and Inside stand before and after each route's guards.
	Outside, Inside Middleware
	// OnError, if set, is the application's error handler. It chooses the status.
	OnError func(error) (status int)
	// KeepHijacked is fasthttp's KeepHijackedConns, and Adapted serves fiber through net/http.
	KeepHijacked, Adapted bool
}

// Route is a handler behind guards, outermost first. In Path, ":id" is a parameter.
type Route struct {
	Method, Path string
	Guards       []*core.Guard
	Handle       func(Exchange)
}

// Exchange is a request and its response, handled in the framework's own way.
type Exchange struct {
	Context   context.Context
	SetHeader func(name, value string)
	// Store keeps a value for later middleware.
	Store func(key, value string)
	Body  func() string
	Send  func(status int, body string)
	// Fail answers through the framework's error handling, if it has any.
	Fail func(status int)
	// Raise hands an error to the framework, or else straight to OnError.
	Raise    func(error)
	SendFile func(path string)
	// TakeOver is Hijack, but leaves the connection open.
	TakeOver func(keep func(net.Conn))
	// FormValue parses the body, as a CSRF check does.
	FormValue func(name string) string
	Succeeded func()
	SetCost   func(rule string, cost int)
	Request   func() core.Request
	Begin     func(login *core.Guard, account string) (*core.Attempt, error)
	Stream    func(events <-chan string)
	Hijack    func(serve func(net.Conn))
	// OwnContext is the framework's own, if that is a context.Context, and otherwise the request's.
	OwnContext context.Context
	// Reroute routes the request again under another path, in the framework's own way.
	Reroute func(path string)
	// Subrequest serves a new request that has this one's context and a response of its own, and returns its status.
	Subrequest func(path string) int
	// Forward is fiber's proxy.Forward. Other frameworks have none.
	Forward func(url string)
}

// OverHTTP is the Exchange of plain net/http. Frameworks built on it replace a few parts.
func OverHTTP(w http.ResponseWriter, r *http.Request) Exchange {
	return Exchange{
		Context:    r.Context(),
		OwnContext: r.Context(),
		Reroute: func(path string) {
			again := r.WithContext(r.Context())
			again.URL = &url.URL{Path: path, RawQuery: r.URL.RawQuery}
			Router(r).ServeHTTP(w, again)
		},
		Subrequest: func(path string) int {
			sub, recorder := r.Clone(r.Context()), httptest.NewRecorder()
			sub.URL.Path = path
			Router(r).ServeHTTP(recorder, sub)
			return recorder.Code
		},
		SetHeader: w.Header().Set,
		Store:     func(key, value string) { *r = *r.WithContext(context.WithValue(r.Context(), key, value)) }, //nolint:staticcheck,revive // the frameworks' stores take strings
		Body: func() string {
			body, _ := io.ReadAll(r.Body)
			return string(body)
		},
		Send: func(status int, body string) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		},
		Fail:     w.WriteHeader,
		SendFile: func(path string) { http.ServeFile(w, r, path) },
		TakeOver: func(keep func(net.Conn)) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				keep(conn)
			}
		},
		FormValue: r.FormValue,
		Succeeded: func() { nethttp.Succeeded(w, r) },
		SetCost:   func(rule string, cost int) { core.SetCost(r.Context(), rule, cost) },
		Request:   func() core.Request { return nethttp.Request(r) },
		Begin: func(login *core.Guard, account string) (*core.Attempt, error) {
			return nethttp.Begin(login, w, r, account)
		},
		Stream: func(events <-chan string) {
			for event := range events {
				fmt.Fprint(w, event)
				w.(http.Flusher).Flush()
			}
		},
		Hijack: func(serve func(net.Conn)) {
			if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
				defer conn.Close()
				serve(conn)
			}
		},
	}
}

// Router returns the handler of the server that r came to.
func Router(r *http.Request) http.Handler {
	return r.Context().Value(http.ServerContextKey).(*http.Server).Handler
}

// ServeHTTP is the Start of a framework built on net/http.
func ServeHTTP(l net.Listener, app App, handler http.Handler) (stop func()) {
	if app.Outside == TimeoutHandler {
		handler = http.TimeoutHandler(handler, TimeAllowed, "")
	}
	server := &http.Server{Handler: handler, WriteTimeout: app.WriteTimeout, ErrorLog: log.New(io.Discard, "", 0)} // some handlers panic
	go func() { _ = server.Serve(l) }()
	return func() { _ = server.Close() }
}
