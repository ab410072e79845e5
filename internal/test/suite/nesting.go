package suite

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func byAddress(name string, limit core.Limit) core.Rule {
	return core.Rule{Name: name, Key: behindProxy, Limit: limit}
}

func monthly(n int) core.Limit { return core.Monthly(n, 1, nil) }

// tokens is a quota that charges an estimate of 10, and then what is reported.
func tokens() core.Rule {
	r := byAddress("tokens", monthly(100_000))
	r.Cost, r.Settle = func(core.Request) int { return 10 }, core.AsReported
	return r
}

func spend(x Exchange) {
	x.SetCost("tokens", 1000)
	hello(x)
}

// served counts the answers of 200 to n requests on one connection.
func (s *site) served(n int, target string) (served int) {
	s.Helper()
	for range n {
		if s.get(target).status == http.StatusOK {
			served++
		}
	}
	return served
}

// awaitUsed waits for what loopback has used under each of a guard's rules, written as "flood 5, quota 2".
func (s *site) awaitUsed(g *core.Guard, want string) {
	s.Helper()
	used := func() string {
		standings, err := g.Lookup(s.Context(), core.Client{Address: "127.0.0.1"})
		testkit.NoError(s, err)
		var all []string
		for _, standing := range standings {
			all = append(all, fmt.Sprint(standing.Rule, " ", standing.Decision.Limit-standing.Decision.Remaining))
		}
		return strings.Join(all, ", ")
	}
	for start := time.Now(); used() != want && time.Since(start) < 10*time.Second; {
		time.Sleep(time.Millisecond)
	}
	testkit.Equal(s, "what is used", used(), want)
}

var nesting = []test{
	{"a route's guard under its parent bills once, and describes both", func(s *site) {
		log := new(testkit.Log)
		api := s.guardOf([]core.Rule{tokens()}, core.WithHeaders(headers.Draft11, headers.EveryRule), core.WithLogger(log.Logger()))
		var requests atomic.Int32
		api.Observe(core.Observer{Decision: func(e core.Event) {
			if e.Decisive {
				requests.Add(1)
			}
		}})
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/", spend, api.With(byAddress("reports", perMinute(50))))}})
		testkit.Contains(s, s.get("/").String(), `Ratelimit: "tokens";r=99990;t=`, `, "reports";r=49;t=60`+"\n", `"tokens";q=100000, "reports";q=50;w=60`)
		testkit.Equal(s, "served", s.served(9, "/"), 9)
		s.awaitUsed(api, "tokens 10000, reports 10")
		testkit.Equal(s, "decisive events", requests.Load(), 10)
		testkit.Equal(s, "the log", log.String(), "")
	}},
	{"a guard that is mounted twice takes one slot, and is observed once", func(s *site) {
		g := s.guard(behindProxy, core.InFlight(1))
		events := testkit.Observe(g)
		s.serve(App{Use: []*core.Guard{g}, Routes: []Route{get("/", hello, g, g)}})
		testkit.Equal(s, "served", s.served(20, "/"), 20)
		testkit.Equal(s, "the events", events.Tally(), "default allowed 20")
	}},
	{"a request that is routed again is charged once", func(s *site) {
		api := s.guardOf([]core.Rule{byAddress("flood", perMinute(4)), tokens()})
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/old", func(x Exchange) { x.Reroute("/new") }), get("/new", spend)}})
		testkit.Equal(s, "served", s.served(6, "/old"), 4)
		s.awaitUsed(api, "flood 4, tokens 4000")
	}},
	{"a rule is applied again under another key", func(s *site) {
		g := s.guard(keyfunc.Func("path", func(r core.Request) (string, error) { return r.Path(), nil }), perMinute(2))
		s.serve(App{Use: []*core.Guard{g}, Routes: []Route{get("/old", func(x Exchange) { x.Reroute("/new") }), get("/new", hello)}})
		s.statuses("200 200 429", s.get("/old"), s.get("/new"), s.get("/new"))
	}},
	{"a route's guard under its parent is all or nothing", func(s *site) {
		api := s.guardOf([]core.Rule{byAddress("flood", perMinute(9)), byAddress("slots", core.InFlight(1)), tokens()}, core.WithHeaders(headers.Draft11, headers.EveryRule))
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/", spend, api.With(byAddress("reports", perMinute(2))))}})
		testkit.Equal(s, "served", s.served(50, "/"), 2)
		testkit.Contains(s, s.get("/").header.Get("RateLimit"), `"flood";r=7;`, `"tokens";r=98000;`, `"reports";r=0;`)
		s.awaitUsed(api, "flood 2, slots 0, tokens 2000, reports 2")
	}},
	{"what an inner guard stops is not billed, but a flood limit counts it", func(s *site) {
		var settled atomic.Int32
		billed := tokens()
		billed.Settle = func(r core.Result) int {
			settled.Add(1)
			return r.Cost
		}
		api := s.guardOf([]core.Rule{byAddress("flood", perMinute(99)), byAddress("calls", monthly(3)), billed})
		plain := s.guard(behindProxy, monthly(3))
		s.serve(App{Use: []*core.Guard{api, plain}, Routes: []Route{get("/", spend, s.guard(behindProxy, perMinute(2)))}})
		testkit.Equal(s, "served", s.served(49, "/"), 2)
		s.expect(s.get("/"), 429, problemFields+
			"Ratelimit: \"default\";r=0;t=60\nRatelimit-Policy: \"default\";q=2;w=60\nRetry-After: 60\n\n"+quotaProblem(tooMany, "default"))
		s.awaitUsed(api, "flood 50, calls 2, tokens 2000")
		s.awaitUsed(plain, "default 2")
		testkit.Equal(s, "calls of Settle", settled.Load(), 2)
	}},
	{"an inner denial waits for an outer limit that it has used up", func(s *site) {
		outer := s.guardOf([]core.Rule{byAddress("calls", monthly(2)), byAddress("hourly", core.SlidingLog(2, time.Hour))}, core.WithHeaders(headers.Draft7))
		s.serveRoutes(get("/", hello, outer, s.guard(behindProxy, perMinute(1))))
		s.get("/")
		s.expect(s.get("/"), 429, problemFields+
			"Ratelimit: limit=2, remaining=0, reset=3600\nRatelimit-Policy: 2;w=3600\nRetry-After: 3600\n\n"+quotaProblem(tooMany, "default"))
	}},
	{"a tighter quota replaces one in another form", func(s *site) {
		s.serveRoutes(get("/", hello, s.guard(behindProxy, perMinute(4)),
			s.guard(behindProxy, perMinute(3), core.WithHeaders(headers.XRateLimit)), s.guard(behindProxy, perMinute(4), core.WithHeaders(headers.Draft6))))
		r := s.get("/")
		r.header.Del("Content-Type")
		s.expect(r, 200, "X-Ratelimit-Limit: 3\nX-Ratelimit-Remaining: 2\nX-Ratelimit-Reset: 60\n\nhello")
	}},
	{"an allowed response describes the client's own rules, and not the site's", func(s *site) {
		site, own := core.Rule{Name: "site", Key: keyfunc.Global(), Limit: perMinute(1)}, byAddress("own", perMinute(50))
		only := func(r core.Rule) *core.Guard { return s.guardOf([]core.Rule{r}) }
		s.serveRoutes(
			get("/beside", hello, s.guardOf([]core.Rule{site, own})),
			get("/every", hello, s.guardOf([]core.Rule{site, own}, core.WithHeaders(headers.Draft11, headers.EveryRule))),
			get("/around", hello, only(site), only(own)),
			get("/inside", hello, only(own), only(site)),
			get("/alone", hello, only(site)))
		for _, path := range []string{"/beside", "/every", "/around", "/inside"} {
			testkit.Equal(s, path, s.get(path).header.Get("RateLimit"), `"own";r=49;t=60`)
			testkit.Contains(s, s.get(path).header.Get("RateLimit"), `"site";r=0;t=60`)
		}
		testkit.Equal(s, "with no rule of its own", s.get("/alone").header.Get("RateLimit"), `"site";r=0;t=60`)
	}},
	{"core takes the framework's own context", func(s *site) {
		g := s.guardOf([]core.Rule{tokens()}, core.WithDecisionInContext())
		s.serveRoutes(get("/old", func(x Exchange) { x.Reroute("/new") }, g), get("/new", func(x Exchange) {
			derived, cancel := context.WithCancel(context.WithoutCancel(x.OwnContext))
			defer cancel()
			core.SetCost(derived, "tokens", 700)
			d, _ := core.DecisionFrom(x.OwnContext)
			x.Send(http.StatusOK, fmt.Sprint(d.Remaining))
		}))
		testkit.Equal(s, "the decision", s.get("/old").body, "99990")
		s.awaitUsed(g, "tokens 700")
	}},
	{"each request of a batch is charged, and billed once", func(s *site) {
		api := s.guardOf([]core.Rule{byAddress("calls", monthly(4)), tokens()})
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/item", spend), get("/batch", func(x Exchange) {
			x.Send(http.StatusOK, fmt.Sprint(x.Subrequest("/item"), x.Subrequest("/item"), x.Subrequest("/item"), x.Subrequest("/item")))
		})}})
		testkit.Equal(s, "the items", s.get("/batch").body, "200 200 200 429")
		s.awaitUsed(api, "calls 4, tokens 3010")
	}},
	{"a batch that routes one request many times pays for each", func(s *site) {
		var items atomic.Int32
		api := s.guard(behindProxy, monthly(3))
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/item", func(Exchange) { items.Add(1) }), get("/batch", func(x Exchange) {
			for range 9 {
				x.Reroute("/item")
			}
		})}})
		s.get("/batch")
		s.awaitUsed(api, "default 3")
		testkit.Equal(s, "items served", items.Load(), 3)
	}},
	{"a request that is routed again and then stopped is not billed", func(s *site) {
		calls, api := s.guard(behindProxy, monthly(9)), s.guardOf([]core.Rule{tokens()})
		s.serve(App{Use: []*core.Guard{calls, api}, Routes: []Route{
			get("/old", func(x Exchange) { x.Reroute("/new") }), get("/new", spend, s.guard(behindProxy, perMinute(2))),
		}})
		testkit.Equal(s, "served", s.served(5, "/old"), 2)
		s.awaitUsed(calls, "default 2")
		s.awaitUsed(api, "tokens 2000")
	}},
	{"a batch with an item that is denied is still billed", func(s *site) {
		api := s.guardOf([]core.Rule{byAddress("calls", monthly(9)), tokens()})
		s.serveRoutes(get("/denied", hello, s.guard(behindProxy, core.Blocked())), get("/guarded", hello, s.guard(behindProxy, perMinute(9))),
			get("/open", hello), get("/batch", func(x Exchange) {
				for item := range strings.SplitSeq(strings.Clone(x.FormValue("items")), ",") {
					x.Reroute("/" + item)
				}
			}, api))
		for _, items := range []string{"denied,guarded", "denied,open", "open,denied"} {
			s.get("/batch?items=" + items)
		}
		s.awaitUsed(api, "calls 3, tokens 30")
	}},
	{"a forged preflight that one guard skips is counted by the next", func(s *site) {
		flood := byAddress("flood", perMinute(2))
		flood.Skip = func(r core.Request) bool { return r.Path() == "/old" && keyfunc.SkipPreflight(r) }
		skipping := s.guard(behindProxy, perMinute(1), core.WithSkip(keyfunc.SkipPreflight))
		s.serve(App{Use: []*core.Guard{skipping, s.guardOf([]core.Rule{flood})}, Routes: []Route{
			{http.MethodOptions, "/old", nil, func(x Exchange) { x.Reroute("/new") }}, {http.MethodOptions, "/new", nil, hello},
		}})
		forge := func() reply {
			return s.do(http.MethodOptions, "/old", nil, "Origin: https://app.test", "Access-Control-Request-Method: POST")
		}
		s.statuses("200 200 429", forge(), forge(), forge())
	}},
	{"a client that hangs up stays charged once", func(s *site) {
		running, left := make(chan struct{}), make(chan struct{})
		api := s.guardOf([]core.Rule{byAddress("calls", monthly(9)), tokens()})
		s.serve(App{Use: []*core.Guard{api}, Routes: []Route{get("/new", spend), get("/old", func(x Exchange) {
			close(running)
			<-left
			if !s.framework.Fasthttp {
				<-x.Context.Done()
			}
			x.Reroute("/new")
		})}})
		conn := s.open("/old")
		<-running
		testkit.NoError(s, conn.Close())
		close(left)
		s.awaitUsed(api, "calls 1, tokens 1000")
	}},
	{"a panic leaves nothing for the next request to use", func(s *site) {
		g := s.guard(behindProxy, perMinute(6))
		broken := s.guard(keyfunc.Func("broken", func(core.Request) (string, error) { panic(http.ErrAbortHandler) }), perMinute(1))
		s.serve(App{Use: []*core.Guard{g}, Routes: []Route{
			get("/handler", func(Exchange) { panic(http.ErrAbortHandler) }), get("/key", hello, broken), get("/", hello, g),
		}})
		for _, path := range []string{"/handler", "/key"} {
			_, _ = s.open(path).Read(make([]byte, 1))
			s.statuses("200", s.get("/"))
		}
		testkit.Equal(s, "served", s.served(9, "/"), 2)
	}},
}
