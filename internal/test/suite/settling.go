package suite

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// settler is a guard whose rule, "cost", settles as reported and passes on each result.
func (s *site) settler(opts ...core.Option) (*core.Guard, <-chan core.Result) {
	results := make(chan core.Result, 9)
	settle := func(r core.Result) int {
		results <- r
		return r.Cost
	}
	return s.guardOf([]core.Rule{{Name: "cost", Key: behindProxy, Limit: perMinute(100), Settle: settle}}, opts...), results
}

func (s *site) next(results <-chan core.Result) core.Result {
	s.Helper()
	select {
	case r := <-results:
		return r
	case <-time.After(30 * time.Second):
		s.Fatal("the request was not settled")
		return core.Result{}
	}
}

// awaitLeft waits for what loopback has left under a guard's one rule, since settling may follow the response.
func (s *site) awaitLeft(g *core.Guard, want int) {
	s.Helper()
	testkit.Eventually(s, 30*time.Second, fmt.Sprint(want, " to be left"), func() bool {
		standings, err := g.Lookup(s.Context(), core.Client{Address: "127.0.0.1"})
		return err == nil && standings[0].Decision.Remaining == want
	})
}

// open sends a request, and leaves its connection to the test.
func (s *site) open(path string) net.Conn {
	s.Helper()
	conn, err := s.dial()
	testkit.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	testkit.NoError(s, conn.SetDeadline(time.Now().Add(30*time.Second)))
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: site.test\r\n\r\n", path)
	return conn
}

var settling = []test{
	{"Settle sees what the handler wrote", func(s *site) {
		g, results := s.settler()
		s.serve(App{Outside: Recovery, Routes: []Route{
			get("/nothing", func(Exchange) {}, g),
			get("/created", func(x Exchange) { x.Send(http.StatusCreated, "made") }, g),
			get("/reported", func(x Exchange) { x.SetCost("cost", 3); x.SetCost("cost", 7); hello(x) }, g),
			get("/panic", func(x Exchange) { x.SetCost("cost", 2); panic("broken") }, g),
			get("/late-panic", func(x Exchange) { x.Send(http.StatusAccepted, "ok"); panic("broken") }, g),
		}})
		for path, want := range map[string]core.Result{
			"/nothing":    {Status: 200, Cost: 1},
			"/created":    {Status: 201, Bytes: 4, Cost: 1},
			"/reported":   {Status: 200, Bytes: 5, Cost: 7},
			"/panic":      {Status: 500, Cost: 2},
			"/late-panic": {Status: 202, Bytes: 2, Cost: 1},
		} {
			if path == "/late-panic" && s.framework.Fasthttp {
				want.Status = 500 // nothing had been sent, so the error handler replaces it
			}
			s.open(path)
			testkit.Equal(s, path, s.next(results), want)
		}
		s.awaitLeft(g, 88)
		testkit.Equal(s, "further results", len(results), 0)
	}},
	{"Settle sees the status of an error, which is handled once", func(s *site) {
		g, results := s.settler()
		fail := func(x Exchange) { x.Fail(http.StatusBadGateway) }
		s.serveRoutes(get("/", fail, g), get("/plain", fail))
		got, plain := s.get("/"), s.get("/plain")
		s.statuses("502", got)
		testkit.Equal(s, "the body", got.body, plain.body)
		testkit.Equal(s, "the result", s.next(results), core.Result{Status: 502, Cost: 1})
	}},
	{"SetCost reaches every guard, and a wrong name is logged", func(s *site) {
		log := new(testkit.Log)
		outer, _ := s.settler()
		inner, _ := s.settler(core.WithLogger(log.Logger()))
		s.serveRoutes(get("/", func(x Exchange) {
			x.SetCost("cost", 10)
			x.SetCost("typo", 50)
		}, outer, s.guard(behindProxy, perMinute(9), core.WithDecisionInContext()), inner))
		s.statuses("200", s.get("/"))
		s.awaitLeft(outer, 90)
		s.awaitLeft(inner, 90)
		testkit.Contains(s, log.String(), "SetCost changed nothing", "typo")
	}},
	{"hanging up earns no refund", func(s *site) {
		s.needNetHTTP()
		g, results := s.settler()
		started := make(chan struct{})
		s.serveRoutes(get("/", func(x Exchange) {
			close(started)
			<-x.Context.Done()
			x.Fail(http.StatusInternalServerError)
		}, g))
		conn := s.open("/")
		<-started
		testkit.NoError(s, conn.Close())
		testkit.Equal(s, "the status", s.next(results).Status, 499)
	}},
	{"a stream holds its slot, and its cost is open, until it ends", func(s *site) {
		g, results := s.settler()
		slots, events, setCost := s.guard(behindProxy, core.InFlight(1)), make(chan string, 1), make(chan func(int), 1)
		s.serveRoutes(get("/", func(x Exchange) {
			setCost <- func(n int) { core.SetCost(x.Context, "cost", n) }
			x.Stream(events)
		}, slots, g))
		events <- "data: first\n"
		resp, err := s.client.Get("http://site.test/")
		testkit.NoError(s, err)
		defer resp.Body.Close()
		_, _ = bufio.NewReader(resp.Body).ReadString('\n')
		denied := s.get("/")
		testkit.Equal(s, "a second request", fmt.Sprint(denied.status, " ", denied.header.Get("Retry-After"), " ", denied.header.Get("RateLimit-Policy")),
			`429 1 "default";q=1;qu="concurrent-requests"`)
		(<-setCost)(42)
		close(events)
		want := core.Result{Status: 200, Bytes: 12, Cost: 42}
		if s.framework.Fasthttp {
			want.Bytes = -1
		}
		testkit.Equal(s, "the result", s.next(results), want)
		s.awaitLeft(slots, 1)
	}},
	{"a slot comes back after a panic, an error or a hijack", func(s *site) {
		slots := s.guard(behindProxy, core.InFlight(1))
		settles, results := s.settler()
		s.serve(App{Outside: Recovery, Routes: []Route{
			get("/panic", func(Exchange) { panic("broken") }, slots, settles),
			get("/error", func(x Exchange) { x.Fail(http.StatusTeapot) }, slots, settles),
			get("/hijack", func(x Exchange) {
				x.Hijack(func(conn net.Conn) {
					fmt.Fprint(conn, "x")
					_, _ = io.Copy(io.Discard, conn)
				})
			}, slots, settles),
		}})
		for _, path := range []string{"/panic", "/error"} {
			s.open(path)
			s.next(results)
			s.awaitLeft(slots, 1)
		}
		conn := s.open("/hijack")
		_, _ = conn.Read(make([]byte, 1))
		s.statuses("429", s.get("/error"))
		testkit.NoError(s, conn.Close())
		s.awaitLeft(slots, 1)
	}},
}
