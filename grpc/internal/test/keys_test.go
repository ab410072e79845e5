package test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/core"
	grpclimit "github.com/weir-go/weir/grpc"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// describing returns a guard that says how it sees each call.
func describing() (*core.Guard, <-chan string) {
	seen := make(chan string, 1)
	rule := byIP("ip", perMinute(9))
	rule.Skip = func(r core.Request) bool {
		seen <- fmt.Sprintln(r.Method(), r.Host(), r.Path(), r.Route(), r.Peer(), r.Header("X-Tenant"))
		return false
	}
	return guardOf(rule), seen
}

func TestWhatARuleSees(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		g, seen := describing()
		s.dial(listen(t, newServer(t, succeed, g), "tcp", "127.0.0.1:0"), grpc.WithAuthority("API.example.com"))
		s.call("x-tenant", "acme", "x-tenant", "other")
		method := map[bool]string{false: unaryMethod, true: streamMethod}[s.stream]
		testkit.Equal(t, "the request", receive(t, seen), fmt.Sprintln("POST api.example.com", method, method, "127.0.0.1 acme"))
	})
}

func TestServerBehindNetHTTP(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		g, seen := describing()
		s.dial(startH2C(t, httptest.NewUnstartedServer(newServer(t, succeed, g))), grpc.WithAuthority("api.example.com"))
		testkit.Equal(t, "ratelimit", lines(s.call("x-tenant", "acme").header, "ratelimit"), `"ip";r=8;t=60`)
		testkit.Contains(t, receive(t, seen), "POST api.example.com /", " 127.0.0.1 acme")
	})
}

func TestKeysTellClientsApart(t *testing.T) {
	for name, test := range map[string]struct {
		key      core.Key
		ann, bob []string
	}{
		"bearer":  {keyfunc.Bearer(), []string{"authorization", "Bearer a"}, []string{"authorization", "Bearer b"}},
		"api key": {keyfunc.APIKey("X-API-Key"), []string{"x-api-key", "a"}, []string{"x-api-key", "b"}},
		"user":    {keyfunc.User(userKey{}), []string{"user", "ann"}, []string{"user", "bob"}},
		"proxy": {keyfunc.IP(keyfunc.TrustProxies("127.0.0.1")),
			[]string{"x-forwarded-for", "198.51.100.1", "x-forwarded-for", "203.0.113.7"},
			[]string{"x-forwarded-for", "198.51.100.1", "x-forwarded-for", "203.0.113.8"}},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(t *testing.T, s *site) {
				s.serve(succeed, guardOf(core.Rule{Name: "key", Key: test.key, Limit: perMinute(2)}))
				testkit.Equal(t, "admitted", [3]int{s.admits(3, test.ann...), s.admits(3, test.bob...), s.admits(3)}, [3]int{2, 2, 2})
			})
		})
	}
}

func TestOnlyATrustedPeerNamesTheClient(t *testing.T) {
	server := newServer(t, succeed, guardOf(core.Rule{Name: "ip", Key: keyfunc.IP(keyfunc.TrustUnixSocket()), Limit: perMinute(1)}))
	for target, want := range map[string]int{
		"unix://" + listen(t, server, "unix", filepath.Join(t.TempDir(), "s")): 2,
		listen(t, server, "tcp", "127.0.0.1:0"):                                1,
	} {
		s := &site{t: t}
		s.dial(target)
		testkit.Equal(t, target, s.admits(2, "x-forwarded-for", "203.0.113.7")+s.admits(2, "x-forwarded-for", "203.0.113.8"), want)
	}
}

func TestEachMethodIsOneRoute(t *testing.T) {
	s := &site{t: t}
	s.serve(succeed, guardOf(core.Rule{Name: "route", Key: keyfunc.Route(), Limit: perMinute(1)}))
	testkit.Equal(t, "unary calls", s.admits(2), 1)
	s.stream = true
	testkit.Equal(t, "streams", s.admits(2), 1)

	stream, err := s.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, streamMethod[1:])
	testkit.NoError(t, err)
	// A second spelling would have an allowance of its own, so the server must refuse it.
	testkit.Equal(t, "without the first slash", status.Code(finish(stream)), codes.Unimplemented)
}

func TestCostFromTheMessageAndPeekInTheHandler(t *testing.T) {
	rule := core.Rule{Name: "size", Key: keyfunc.Join(keyfunc.Bearer(), keyfunc.Route()), Limit: perMinute(100), Cost: func(r core.Request) int {
		message, _ := grpclimit.Message(r).(*pb.SimpleRequest)
		return int(message.GetResponseSize())
	}}
	g, left := guardOf(rule), make(chan int, 1)
	peek := func(ctx context.Context) error {
		standings, err := g.Peek(grpclimit.Request(ctx))
		if err == nil {
			left <- standings[0].Decision.Remaining
		}
		return err
	}
	for _, guards := range [][]*core.Guard{{g}, nil} {
		s := &site{t: t}
		s.serve(peek, guards...)
		_, err := s.client.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer a"), &pb.SimpleRequest{ResponseSize: 30})
		testkit.NoError(t, err)
		testkit.Equal(t, "left", receive(t, left), 70)
	}
	testkit.Equal(t, "an HTTP request's message", grpclimit.Message(testkit.AsRequest(testkit.Get("203.0.113.7"))), nil)
}
