package suite

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

var requests = []test{
	{"no header is believed by default", func(s *site) {
		s.serveRoutes(get("/", hello, s.guard(keyfunc.IP(), perMinute(1))))
		s.statuses("200 429 429", s.get("/", ann), s.get("/", bob), s.get("/", "X-Real-IP: 203.0.113.9"))
	}},
	{"every line of a forwarding header is read", func(s *site) {
		s.serveRoutes(get("/", hello, s.guard(behindProxy, perMinute(1))))
		s.statuses("200 429 200", s.get("/", ann), s.get("/", bob, ann+":5001"), s.get("/", ann, bob))
	}},
	{"a trailer is not a header", func(s *site) {
		s.serveRoutes(post(hello, s.guard(behindProxy, perMinute(1))))
		send := func(body, trailer string) reply {
			return s.raw("POST / HTTP/1.1\r\nHost: site.test\r\n" + ann + "\r\nTransfer-Encoding: chunked\r\n\r\n" + body + "0\r\n" + trailer + "\r\n\r\n")
		}
		s.statuses("200", send("", "X-Other: 1"))
		for _, body := range []string{"", "1\r\nx\r\n"} {
			if status := send(body, bob).status; status == http.StatusOK {
				s.Errorf("a trailer chose the address, after the body %q", body)
			}
		}
	}},
	{"a path and a host have one spelling", func(s *site) {
		seen := make(chan string, 1)
		s.serve(App{Use: []*core.Guard{s.guard(keyfunc.Func("all", func(r core.Request) (string, error) {
			seen <- fmt.Sprintln(r.Path(), r.Host(), r.Header("host"), r.Query("a b"))
			return "", nil
		}), perMinute(1))}})
		s.raw("GET /a%20b/%75?a+b=%zz&a+b=1;&a%20b=2&a+b=3 HTTP/1.1\r\nHost: Site.Test:80\r\n\r\n")
		testkit.Equal(s, "the request", <-seen, "/a b/u site.test:80 site.test:80 2\n")
	}},
	{"a Unix socket is one client until it is trusted", func(s *site) {
		dir, err := os.MkdirTemp("", "weir") // TempDir's name is too long for a socket
		testkit.NoError(s, err)
		s.Cleanup(func() { _ = os.RemoveAll(dir) })
		s.serveOn("unix", filepath.Join(dir, "socket"), App{Routes: []Route{
			get("/plain", hello, s.guard(keyfunc.IP(), perMinute(1))),
			get("/trusted", hello, s.guard(keyfunc.IP(keyfunc.TrustUnixSocket()), perMinute(1))),
		}})
		s.statuses("200 429", s.get("/plain", ann), s.get("/plain", bob))
		s.statuses("200 200 429 200 429", s.get("/trusted", ann), s.get("/trusted", bob), s.get("/trusted", ann), s.get("/trusted"), s.get("/trusted"))
	}},
	{"the user comes from the framework's own store", func(s *site) {
		users := make(chan string, 3)
		users <- "ann"
		users <- "bob"
		users <- "ann"
		s.serve(App{
			Before: func(x Exchange) { x.Store("user", <-users) },
			Routes: []Route{get("/", hello, s.guard(keyfunc.User("user"), perMinute(1)))},
		})
		s.statuses("200 200 429", s.get("/", ann), s.get("/", ann), s.get("/", bob))
	}},
	{"a route is its pattern", func(s *site) {
		g := s.guard(keyfunc.Route(), perMinute(1))
		s.serveRoutes(get("/users/:id", hello, g), get("/orders/:id", hello, g))
		s.statuses("200 429 200", s.get("/users/1"), s.get("/users/2"), s.get("/orders/1"))
	}},
	{"in front of the router, a route is known or the log says where to put the guard", func(s *site) {
		log := new(testkit.Log)
		g := s.guard(keyfunc.Route(), perMinute(1), core.WithLogger(log.Logger()))
		s.serve(App{Use: []*core.Guard{g}, Routes: []Route{get("/users/:id", hello), get("/orders/:id", hello)}})
		if s.framework.Fasthttp {
			s.statuses("500 500", s.get("/users/1"), s.get("/orders/1"))
			testkit.Contains(s, log.String(), "put the middleware on each route")
			return
		}
		s.statuses("200 429 200 404 429", s.get("/users/1"), s.get("/users/2"), s.get("/orders/1"), s.get("/nowhere"), s.get("/elsewhere"))
		testkit.Equal(s, "the log", log.String(), "")
	}},
	{"invented methods share one allowance", func(s *site) {
		s.serve(App{Use: []*core.Guard{s.guard(keyfunc.Join(keyfunc.IP(), keyfunc.Method()), perMinute(1))}, Routes: []Route{get("/", hello)}})
		first := s.do("ONE", "/", nil)
		if s.framework.Fasthttp { // fiber turns them away before any middleware
			s.statuses(fmt.Sprint(first.status, " 200"), s.do("TWO", "/", nil), s.get("/"))
		} else {
			s.statuses("429 200", s.do("TWO", "/", nil), s.get("/"))
		}
	}},
	{"a guard that was not made by a constructor is refused at start-up", func(s *site) {
		for _, g := range []*core.Guard{nil, new(core.Guard)} {
			testkit.Panics(s, func() { s.framework.Start(nil, App{Use: []*core.Guard{g}}) }, "core.NewGuard")
		}
	}},
	{"a rule's functions see the request, and may keep its text", func(s *site) {
		seen := make(chan [5]string, 3)
		key := keyfunc.Func("all", func(r core.Request) (string, error) {
			seen <- [5]string{r.Method() + " " + r.Peer().String(), r.Host(), r.Path(), r.Query("q"), r.Header("x-tenant")}
			return "", nil
		})
		s.serveRoutes(get("/users/:id", hello, s.guard(key, perMinute(9))))
		for i := range 3 {
			s.get(fmt.Sprintf("/users/%d?q=a+%d", i, i), fmt.Sprint("X-Tenant: t", i))
		}
		for i := range 3 {
			want := [5]string{"GET 127.0.0.1", "site.test", fmt.Sprint("/users/", i), fmt.Sprint("a ", i), fmt.Sprint("t", i)}
			testkit.Equal(s, "the request", <-seen, want)
		}
	}},
	{"requests for no route are counted", func(s *site) {
		s.serve(App{Use: []*core.Guard{s.guard(behindProxy, perMinute(1))}, Routes: []Route{get("/here", hello)}})
		s.statuses("404 429 429", s.get("/nowhere"), s.get("/elsewhere"), s.do(http.MethodHead, "/here", nil))
	}},
}
