package suite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

var queues = []test{
	{"a client that hangs up in a queue is not served", func(s *site) {
		s.needNetHTTP()
		g := s.guard(behindProxy, core.LeakyBucket(1, 4*time.Second, 10))
		events := testkit.Observe(g)
		s.serveRoutes(post(hello, g))
		s.statuses("200", s.do(http.MethodPost, "/", nil))
		for i, rest := range []string{
			"Content-Length: 0\r\n\r\n",
			"Content-Length: 10\r\n\r\n0123456789",
			"Content-Length: 10\r\n\r\n01234",
			"Content-Length: 65536\r\n\r\n" + strings.Repeat("x", 65536),
		} {
			conn, wire := s.startPost(rest)
			testkit.NoError(s, conn.CloseWrite()) // the server sees a hang-up, and the test still sees its answer
			s.statuses("499", s.read(http.ReadResponse(wire, nil)))
			testkit.Equal(s, "events", len(events.All()), i+2)
			testkit.Equal(s, "canceled", errors.Is(events.Last().Err, context.Canceled), true)
		}
	}},
	{"a queued request keeps its whole body", func(s *site) {
		s.serveRoutes(post(func(x Exchange) { x.Send(http.StatusOK, x.Body()) }, s.guard(behindProxy, core.LeakyBucket(200, time.Second, 10))))
		for _, size := range []int{0, 10, 65536, 65537} {
			body := strings.Repeat("x", size)
			for _, r := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} { // the second is chunked
				testkit.Equal(s, "the length", len(s.do(http.MethodPost, "/", r).body), size)
			}
		}
	}},
	{"a small body is asked for before the wait", func(s *site) {
		s.needNetHTTP()
		s.serveRoutes(post(hello, s.guard(behindProxy, core.LeakyBucket(1, 20*time.Second, 10))))
		s.statuses("200", s.do(http.MethodPost, "/", nil))
		conn, wire := s.startPost("Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
		s.statuses("100", s.read(http.ReadResponse(wire, nil)))
		fmt.Fprint(conn, "ok")
		testkit.NoError(s, conn.CloseWrite())
		s.statuses("499", s.read(http.ReadResponse(wire, nil)))
	}},
	{"an upload or a stream gets its turn without sending its body", func(s *site) {
		s.needNetHTTP()
		s.serveRoutes(post(hello, s.guard(behindProxy, core.LeakyBucket(200, time.Second, 10))))
		s.statuses("200", s.do(http.MethodPost, "/", nil))
		for _, length := range []string{"Content-Length: 65537", "Transfer-Encoding: chunked"} {
			_, wire := s.startPost("Expect: 100-continue\r\n" + length + "\r\n\r\n")
			s.statuses("200", s.read(http.ReadResponse(wire, nil)))
		}
	}},
	{"a request waits for a slot, unless the queue is full", func(s *site) {
		g, finish, replies := s.guard(behindProxy, core.InFlightQueue(1, 1)), make(chan struct{}), make(chan reply)
		s.serveRoutes(post(func(x Exchange) {
			<-finish
			x.Send(http.StatusOK, x.Body())
		}, g))
		send := func() { replies <- s.do(http.MethodPost, "/", strings.NewReader("kept")) }
		go send()
		s.awaitLeft(g, 0)
		go send()
		go send()
		denied := <-replies
		testkit.Equal(s, "the third request", fmt.Sprint(denied.status, " ", denied.header.Get("Retry-After"), " ", denied.header.Get("RateLimit-Policy")),
			`429 1 "default";q=1;qu="concurrent-requests"`)
		close(finish)
		testkit.Equal(s, "the bodies of the others", (<-replies).body+" "+(<-replies).body, "kept kept")
		s.awaitLeft(g, 1)
	}},
	{"a client that hangs up gives up its wait for a slot", func(s *site) {
		s.needNetHTTP()
		g := s.guard(behindProxy, core.InFlightQueue(1, 1))
		s.serveRoutes(post(hello, g))
		holder, err := g.Reserve(s.Context(), core.Client{Address: "127.0.0.1"}, core.Costs{"default": 1})
		testkit.NoError(s, err)
		for range 2 { // the second finds room in the queue
			conn, wire := s.startPost("Content-Length: 10\r\n\r\n0123456789")
			testkit.NoError(s, conn.CloseWrite())
			s.statuses("499", s.read(http.ReadResponse(wire, nil)))
		}
		testkit.NoError(s, holder.Release(s.Context()))
	}},
	{"a wait never outlasts the write timeout", func(s *site) {
		timeout, want := 20*time.Second, "200 200 200 429"
		if s.framework.Fasthttp { // its timeout starts after the handler
			timeout, want = 200*time.Millisecond, "200 200 200 200"
		}
		s.serve(App{WriteTimeout: timeout, Routes: []Route{
			get("/short", hello, s.guard(behindProxy, core.LeakyBucket(1, 10*time.Millisecond, 1))),
			get("/long", hello, s.guard(behindProxy, core.LeakyBucket(1, timeout*5/4, 1))),
		}})
		s.statuses(want, s.get("/short"), s.get("/short"), s.get("/long"), s.get("/long"))
	}},
}

// needNetHTTP ends a test on fasthttp, which neither reports a hang-up nor leaves a body to its handler to ask for.
func (s *site) needNetHTTP() {
	if s.framework.Fasthttp {
		s.Skip("this is net/http's behaviour")
	}
}

// startPost sends the start of a POST, and then rest.
func (s *site) startPost(rest string) (*net.TCPConn, *bufio.Reader) {
	s.Helper()
	conn, err := s.dial()
	testkit.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	testkit.NoError(s, conn.SetDeadline(time.Now().Add(30*time.Second)))
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: site.test\r\n", rest)
	return conn.(*net.TCPConn), bufio.NewReader(conn)
}
