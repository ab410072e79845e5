package suite

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// Middleware names a kind of the framework's own middleware.
type Middleware string

// The kinds of middleware.
const (
	// Catch answers any error from the handler with a 410.
	Catch    Middleware = "error middleware"
	Recovery Middleware = "recovery"
	Gzip     Middleware = "gzip"
	// Timeout gives the handler [TimeAllowed].
	Timeout Middleware = "timeout"
	// TimeoutHandler is net/http's, around the whole router.
	TimeoutHandler Middleware = "http.TimeoutHandler"
	// Cache stores responses with their headers.
	Cache Middleware = "cache"
)

// TimeAllowed is the timeout of all timeout middleware.
const TimeAllowed = 100 * time.Millisecond

// errMissing has no status of its own, so only the application's error handler knows that it is a 404.
var errMissing = errors.New("missing")

// around runs a test with each kind of middleware that the framework has, outside the guards and inside them.
func (s *site) around(kinds []Middleware, run func(s *site, app App)) {
	for _, kind := range kinds {
		if slices.Contains(s.framework.Lacks, kind) || kind == TimeoutHandler && s.framework.Fasthttp {
			continue
		}
		s.with(string(kind)+" outside", func(s *site) { run(s, App{Outside: kind}) })
		if kind != TimeoutHandler && kind != "" {
			s.with(string(kind)+" inside", func(s *site) { run(s, App{Inside: kind}) })
		}
	}
}

// reporter is a guard whose rule, "cost", has 1,000 to spend.
func (s *site) reporter(settle func(core.Result) int) *core.Guard {
	return s.guardOf([]core.Rule{{Name: "cost", Key: behindProxy, Limit: perMinute(1000), Settle: settle}})
}

var endings = []test{
	{"Settle sees the status that is sent, once", func(s *site) {
		s.around([]Middleware{"", Catch, Recovery, Gzip}, func(s *site, app App) {
			var handled atomic.Int32
			app.OnError = func(err error) int {
				if !errors.Is(err, errMissing) {
					return http.StatusBadGateway
				}
				handled.Add(1)
				return http.StatusNotFound
			}
			outer, outerResults := s.settler()
			inner, innerResults := s.settler()
			slots := s.guard(behindProxy, core.InFlight(1))
			handlers := map[string]func(Exchange){
				"/found":   hello,
				"/written": func(x Exchange) { x.Send(http.StatusNotFound, "no") },
				"/empty":   func(x Exchange) { x.Send(http.StatusNoContent, "") },
				"/error":   func(x Exchange) { x.Raise(errMissing) },
			}
			if app.Outside == Recovery || app.Inside == Recovery {
				handlers["/panic"] = func(Exchange) { panic("broken") }
			}
			for path, handle := range handlers {
				app.Routes = append(app.Routes, get(path, handle, outer, slots, inner))
			}
			s.serve(app)
			for path := range handlers {
				sent := s.get(path).status
				testkit.Equal(s, path+", to the inner guard", s.next(innerResults).Status, sent)
				testkit.Equal(s, path+", to the outer guard", s.next(outerResults).Status, sent)
				s.awaitLeft(slots, 1)
				if path == "/error" {
					want := "404 1"
					if app.Outside == Catch || app.Inside == Catch {
						want = "410 0"
					}
					testkit.Equal(s, "the error's status, and runs of the error handler", fmt.Sprint(sent, handled.Load()), want)
				}
			}
			testkit.Equal(s, "further results", len(innerResults)+len(outerResults), 0)
		})
	}},
	{"an error frees its slot before it is handled", func(s *site) {
		if slices.Contains(s.framework.Lacks, Catch) {
			return
		}
		g := s.guardOf([]core.Rule{
			{Name: "slots", Key: behindProxy, Limit: core.InFlight(2)},
			{Name: "cost", Key: behindProxy, Limit: perMinute(9), Settle: core.AsReported},
		})
		held := make(chan string)
		defer close(held)
		s.serve(App{
			Routes: []Route{get("/held", func(Exchange) { <-held }, g), get("/", func(x Exchange) { x.Raise(errMissing) }, g)},
			OnError: func(error) int {
				standings, _ := g.Lookup(s.Context(), core.Client{Address: "127.0.0.1"})
				return http.StatusBadRequest + standings[0].Decision.Remaining
			},
		})
		s.open("/held")
		s.awaitLeft(g, 1)
		s.statuses("401 401 401", s.get("/"), s.get("/"), s.get("/")) // one slot is free, and never two
	}},
	{"a panic that nothing recovers is settled", func(s *site) {
		s.Parallel() // the guard waits a second for a status
		g, results := s.settler()
		s.serveRoutes(get("/", func(Exchange) { panic("broken") }, g))
		s.open("/")
		testkit.Equal(s, "the status", s.next(results).Status, 500)
	}},
	{"the server's timeout is not billed, and a late response is", func(s *site) {
		s.around([]Middleware{Timeout, TimeoutHandler}, func(s *site, app App) {
			s.Parallel()
			g, results := s.settler()
			app.Routes = []Route{
				get("/gives-up", func(x Exchange) { <-x.Context.Done(); x.Raise(x.Context.Err()) }, g),
				get("/ignores", func(x Exchange) { <-x.Context.Done() }, g),
				get("/late", func(x Exchange) { <-x.Context.Done(); hello(x) }, g),
				get("/early", func(x Exchange) { hello(x); <-x.Context.Done() }, g),
			}
			if s.framework.TimeoutRaces && app.Outside != TimeoutHandler {
				testkit.UsesRacyCode(s)
				app.Routes = app.Routes[:2]
			}
			for _, route := range app.Routes {
				s.serve(app) // a handler that runs on may still hold the last router's context
				sent := s.get(route.Path, "Connect-Timeout-Ms: 600000").status
				want := []int{sent}
				switch {
				case app.Outside != "" && sent != http.StatusOK:
					want = []int{http.StatusServiceUnavailable}
				case app.Outside != "" && route.Path == "/ignores":
					want = append(want, http.StatusServiceUnavailable) // nothing was written in time
				}
				if got := s.next(results).Status; !slices.Contains(want, got) {
					s.Errorf("%s: %d was sent, and Settle saw %d", route.Path, sent, got)
				}
			}
		})
	}},
	{"a cost that was reported stands when the client hangs up", func(s *site) {
		s.needNetHTTP()
		for _, settle := range []func(core.Result) int{core.RefundServerErrors, core.OnlyStatus(200), core.OnlyStatus(404)} {
			for _, end := range []func(Exchange){func(Exchange) {}, func(x Exchange) { x.Fail(400) }, func(x Exchange) { x.Raise(errMissing) }} {
				g, started := s.reporter(settle), make(chan struct{})
				s.serve(App{OnError: func(error) int { return 500 }, Routes: []Route{get("/", func(x Exchange) {
					x.SetCost("cost", 900)
					close(started)
					<-x.Context.Done()
					end(x)
				}, g)}})
				conn := s.open("/")
				<-started
				testkit.NoError(s, conn.Close())
				s.awaitLeft(g, 100)
			}
		}
	}},
	{"a deadline that the client chose earns a refund only while it has not passed", func(s *site) {
		for header, left := range map[string]int{
			"Connect-Timeout-Ms: 1": 100, "Connect-Timeout-Ms: -1": 100, "Grpc-Timeout: 1m": 100, "Grpc-Timeout: 9n": 100,
			"Connect-Timeout-Ms: 600000": 1000, "Grpc-Timeout: 10M": 1000, "Grpc-Timeout: soon": 1000,
		} {
			refunds, only := s.reporter(core.RefundServerErrors), s.reporter(core.OnlyStatus(200))
			s.serveRoutes(get("/", func(x Exchange) {
				x.SetCost("cost", 900)
				time.Sleep(time.Millisecond)
				x.Fail(http.StatusGatewayTimeout)
			}, refunds, only))
			s.statuses("504", s.get("/", header))
			s.awaitLeft(refunds, left)
			s.awaitLeft(only, left)
		}
	}},
	{"a hijacked connection keeps its slot, and its cost is open, until it is closed or dropped", func(s *site) {
		g, results := s.settler()
		slots, taken, setCost := s.guard(behindProxy, core.InFlight(1)), make(chan net.Conn, 1), make(chan func(int), 2)
		s.serve(App{KeepHijacked: true, Routes: []Route{get("/", func(x Exchange) {
			setCost <- func(n int) { core.SetCost(x.Context, "cost", n) }
			x.TakeOver(func(conn net.Conn) { taken <- conn })
		}, slots, g), get("/other", hello, slots)}})
		s.open("/")
		conn := <-taken
		for range 3 {
			runtime.GC()
			s.statuses("429", s.get("/other"))
		}
		(<-setCost)(42)
		testkit.NoError(s, conn.Close())
		testkit.Equal(s, "the cost", s.next(results).Cost, 42)
		s.awaitLeft(slots, 1)

		s.open("/")
		<-taken
		testkit.Eventually(s, 30*time.Second, "the dropped connection to be found", func() bool {
			runtime.GC()
			return len(results) > 0
		})
		s.awaitLeft(slots, 1)
	}},
	{"downloads and errors are settled under fiber's adaptor", func(s *site) {
		file := filepath.Join(s.TempDir(), "report.txt")
		testkit.NoError(s, os.WriteFile(file, []byte("report"), 0o600))
		g, results := s.settler()
		slots := s.guard(behindProxy, core.InFlight(2))
		s.serve(App{Adapted: true, Routes: []Route{
			get("/", func(x Exchange) { x.SendFile(file) }, slots, g),
			get("/error", func(x Exchange) { x.Fail(http.StatusGone) }, slots, g),
		}})
		for range 10 {
			testkit.Equal(s, "the download", s.get("/").body, "report")
			testkit.Equal(s, "its result", s.next(results), core.Result{Status: 200, Bytes: 6, Cost: 1})
			s.awaitLeft(slots, 2)
		}
		s.statuses("410", s.get("/error"))
		testkit.Equal(s, "the error's status", s.next(results).Status, 410)
	}},
	{"a cached response has this request's fields", func(s *site) {
		s.around([]Middleware{Cache}, func(s *site, app App) {
			var runs atomic.Int32
			g := s.guard(behindProxy, perMinute(9))
			app.Routes = []Route{get("/", func(x Exchange) { runs.Add(1); hello(x) }, g)}
			s.serve(app)
			s.get("/")
			second := s.get("/")
			testkit.Equal(s, "the handler's runs", runs.Load(), 1)
			if app.Outside == Cache {
				s.awaitLeft(g, 8) // a hit never reaches the guard
				return
			}
			testkit.Equal(s, "RateLimit", fmt.Sprint(second.header["Ratelimit"]), `["default";r=7;t=60]`)
		})
	}},
}
