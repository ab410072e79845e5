package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir-go/weir/core"
	grpclimit "github.com/weir-go/weir/grpc"
	"github.com/weir-go/weir/internal/test/testkit"
)

// settling returns a guard that has one slot, and passes on each result.
func settling() (*core.Guard, <-chan core.Result) {
	results := make(chan core.Result, 1)
	rule := byIP("tokens", perMinute(100))
	rule.Settle = func(r core.Result) int {
		results <- r
		return core.RefundServerErrors(r)
	}
	return guardOf(rule, byIP("slots", core.InFlight(1))), results
}

func TestSettleSeesTheCodesHTTPStatus(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		// The first 17 are in the order of the codes.
		want := []int{200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401, 500, 500, 404, 499, 504}
		var errs []error
		for code := range codes.Code(18) {
			errs = append(errs, status.Error(code, "no"))
		}
		errs = append(errs, errors.New("plain"), fmt.Errorf("wrapped: %w", errs[codes.NotFound]), context.Canceled, context.DeadlineExceeded)
		g, results := settling()
		s.serve(func(ctx context.Context) error {
			i, _ := strconv.Atoi(metadata.ValueFromIncomingContext(ctx, "error")[0])
			return errs[i]
		}, g)
		for i, err := range errs {
			s.call("error", strconv.Itoa(i))
			testkit.Equal(t, fmt.Sprint(err), receive(t, results).Status, want[i])
		}
	})
}

func TestSetCostReachesEveryGuard(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		outer, outerResults := settling()
		inner, innerResults := settling()
		s.serve(func(ctx context.Context) error { core.SetCost(ctx, "tokens", 100); return nil }, outer, inner)
		testkit.NoError(t, s.call().Err())
		testkit.Equal(t, "the outer result", receive(t, outerResults), core.Result{Status: 200, Bytes: 9, Cost: 100})
		testkit.Equal(t, "the inner result", receive(t, innerResults), core.Result{Status: 200, Bytes: 9, Cost: 100})
		testkit.Equal(t, "the rule that denies the next", s.call().rules(), "tokens")
	})
}

func TestPanicIsSettledAndPassedOn(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		g, results := settling()
		s.serve(func(context.Context) error { panic("broken") }, g)
		for range 2 {
			r := s.call()
			testkit.Equal(t, "the message", r.Message(), "recovered")
			testkit.Contains(t, lines(r.trailer, "ratelimit-policy"), `"slots"`)
			testkit.Equal(t, "the result", receive(t, results), core.Result{Status: 500, Cost: 1})
		}
	})
}

func TestLeavingEarnsNoRefund(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		g, results := settling()
		started := make(chan bool, 1)
		s.serve(func(ctx context.Context) error {
			started <- true
			<-ctx.Done()
			return status.Error(codes.Unavailable, "the database call was cut short")
		}, g)
		s.call("server-timeout", "1")
		receive(t, started)
		testkit.Equal(t, "after the server's own timeout", receive(t, results).Status, 503)

		ctx, cancel := context.WithCancel(t.Context())
		go s.callIn(ctx)
		receive(t, started)
		cancel()
		testkit.Equal(t, "after a cancellation", receive(t, results).Status, 499)
	})
}

// The client's own reset of the stream would hide the case, so only the server is told the deadline.
func TestClientsDeadlineEarnsNoRefund(t *testing.T) {
	g, results := settling()
	web := httptest.NewUnstartedServer(newServer(t, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, g))
	inner := web.Config.Handler
	web.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Grpc-Timeout", "300m")
		inner.ServeHTTP(w, r)
	})
	s := &site{t: t}
	s.dial(startH2C(t, web))
	s.call()
	testkit.Equal(t, "the status", receive(t, results).Status, 499)
}

func TestMalformedMessageEarnsNoRefund(t *testing.T) {
	for name, serve := range map[string]func(*grpc.Server) string{
		"Serve":     func(server *grpc.Server) string { return listen(t, server, "tcp", "127.0.0.1:0") },
		"ServeHTTP": func(server *grpc.Server) string { return startH2C(t, httptest.NewUnstartedServer(server)) },
	} {
		g, results := settling()
		s := &site{t: t}
		s.dial(serve(newServer(t, succeed, g)))
		stream, err := s.client.FullDuplexCall(t.Context())
		testkit.NoError(t, err)
		malformed := new(emptypb.Empty)
		malformed.ProtoReflect().SetUnknown([]byte{0xff})
		testkit.NoError(t, stream.Send(new(pb.StreamingOutputCallRequest)))
		testkit.NoError(t, stream.SendMsg(malformed))
		testkit.Equal(t, name, status.Code(finish(stream)), codes.Internal)
		testkit.Equal(t, name, receive(t, results), core.Result{Status: 499, Bytes: 9, Cost: 1})
	}
}

func TestStreamThatFailsAfterItsLastMessageIsAServerError(t *testing.T) {
	g, results := settling()
	server := grpc.NewServer(grpc.StreamInterceptor(grpclimit.Stream(g)), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return stream.RecvMsg(new(emptypb.Empty)) // io.EOF, which is Unknown
	}))
	defer server.Stop()
	s := &site{t: t}
	s.dial(listen(t, server, "tcp", "127.0.0.1:0"))
	stream, err := s.client.FullDuplexCall(t.Context())
	testkit.NoError(t, err)
	testkit.Equal(t, "the code", status.Code(finish(stream)), codes.Unknown)
	testkit.Equal(t, "the status", receive(t, results).Status, 500)
}

func TestStreamIsInProgressUntilItEnds(t *testing.T) {
	g, results := settling()
	s := &site{t: t}
	s.serve(succeed, g)
	open := func(ctx context.Context) pb.TestService_FullDuplexCallClient {
		stream, err := s.client.FullDuplexCall(ctx)
		testkit.NoError(t, err)
		for range 3 {
			testkit.NoError(t, stream.Send(new(pb.StreamingOutputCallRequest)))
			_, err = stream.Recv()
			testkit.NoError(t, err)
		}
		denied := s.call()
		testkit.Equal(t, "the rule that denies a call meanwhile", denied.rules(), "slots")
		testkit.Equal(t, "the delay", denied.retryDelay(), time.Second)
		return stream
	}
	testkit.NoError(t, finish(open(t.Context())))
	testkit.Equal(t, "the result", receive(t, results), core.Result{Status: 200, Bytes: 27, Cost: 1})

	ctx, cancel := context.WithCancel(t.Context())
	open(ctx)
	cancel()
	testkit.Equal(t, "the result", receive(t, results), core.Result{Status: 499, Bytes: 27, Cost: 1})
	testkit.Eventually(t, patience, "the slot", func() bool { return s.admits(1) == 1 })
}

func TestReportedCostStandsWhateverCodeFollowsTheClientsDeadline(t *testing.T) {
	costs := make(chan int, 1)
	rule := byIP("tokens", perMinute(1000))
	rule.Settle = func(r core.Result) int {
		costs <- core.OnlyStatus(http.StatusOK)(r)
		return 0
	}
	server := newServer(t, func(ctx context.Context) error {
		core.SetCost(ctx, "tokens", 900)
		<-ctx.Done()
		return status.Error(codes.Aborted, "the transaction was cut short")
	}, guardOf(rule))
	s := &site{t: t}
	s.dial(startH2C(t, httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Grpc-Timeout", "300m")
		server.ServeHTTP(w, r)
	}))))
	s.call()
	testkit.Equal(t, "the cost", receive(t, costs), 900)
}
