package test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-go/weir/core"
	grpclimit "github.com/weir-go/weir/grpc"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func monthly(n int) core.Limit { return core.Monthly(n, 1, nil) }

func tokens() core.Rule {
	r := byIP("tokens", monthly(100_000))
	r.Settle = core.AsReported
	return r
}

func spend(ctx context.Context) error {
	core.SetCost(ctx, "tokens", 1000)
	return nil
}

// used is what loopback has used under each of a guard's rules.
func used(t *testing.T, g *core.Guard) string {
	standings, err := g.Lookup(t.Context(), core.Client{Address: "127.0.0.1"})
	testkit.NoError(t, err)
	var all []string
	for _, s := range standings {
		all = append(all, fmt.Sprint(s.Rule, " ", s.Decision.Limit-s.Decision.Remaining))
	}
	return strings.Join(all, ", ")
}

func TestStackedInterceptorsChargeOnceAndAllOrNothing(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		api := guardOf(byIP("flood", perMinute(99)), byIP("slots", core.InFlight(1)), tokens())
		s.serve(spend, api, api, api.With(byIP("reports", perMinute(10))))
		testkit.Equal(t, "admitted", s.admits(20), 10)
		testkit.Equal(t, "used", used(t, api), "flood 10, slots 0, tokens 10000, reports 10")
	})
}

func TestWhatAnInnerInterceptorStopsIsNotBilled(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		api := guardOf(byIP("flood", perMinute(99)), byIP("calls", monthly(3)), tokens())
		s.serve(spend, api, guardOf(byIP("route", perMinute(2))))
		testkit.Equal(t, "admitted", s.admits(49), 2)
		testkit.Equal(t, "the wait", s.call().retryDelay(), time.Minute)
		testkit.Equal(t, "used", used(t, api), "flood 50, calls 2, tokens 2000")
	})
}

func TestAnAllowedCallDescribesTheClientsOwnRule(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		s.serve(succeed, guardOf(core.Rule{Name: "site", Key: keyfunc.Global(), Limit: perMinute(2)}), guardOf(byIP("own", perMinute(50))))
		testkit.Equal(t, "the quota", lines(s.call().header, "ratelimit"), `"own";r=49;t=60`)
	})
}

// The batch's own charge covers the first call to its own method, as if that were the next interceptor.
func TestEachCallOfABatchIsCharged(t *testing.T) {
	for method, want := range map[string]int32{"/other.Service/Item": 3, unaryMethod: 4} {
		api, s := guardOf(byIP("calls", monthly(4))), &site{t: t}
		var served atomic.Int32
		s.serve(func(ctx context.Context) error {
			var items sync.WaitGroup
			for range 9 {
				items.Go(func() {
					_, _ = grpclimit.Unary(api)(ctx, nil, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) {
						return served.Add(1), nil
					})
				})
			}
			items.Wait()
			return nil
		}, api)
		s.call()
		testkit.Equal(t, "served through "+method, served.Load(), want)
		testkit.Equal(t, "used", used(t, api), "calls 4")
	}
}

func TestAClientThatHangsUpStaysChargedOnce(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		billed, running := tokens(), make(chan bool, 1)
		billed.Settle = core.RefundServerErrors
		api := guardOf(byIP("calls", monthly(9)), billed)
		s.serve(func(ctx context.Context) error {
			core.SetCost(ctx, "tokens", 1000)
			running <- true
			<-ctx.Done()
			return status.Error(codes.Internal, "cut short")
		}, api, api.With(byIP("reports", perMinute(9))))
		ctx, cancel := context.WithCancel(t.Context())
		go s.callIn(ctx)
		receive(t, running)
		cancel()
		const want = "calls 1, tokens 1000, reports 1"
		for start := time.Now(); used(t, api) != want && time.Since(start) < patience; {
			time.Sleep(time.Millisecond)
		}
		testkit.Equal(t, "used", used(t, api), want)
	})
}

func TestAFloodLimitInFrontOfALoginCountsItsDenials(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		api := guardOf(byIP("flood", perMinute(6)), byIP("calls", monthly(99)))
		s.serve(signIn, api, loginGuard(keyfunc.User(userKey{})))
		s.admits(6, "user", "ann")
		testkit.Equal(t, "what stops another account", s.call("user", "bob").rules(), "flood")
		testkit.Equal(t, "used", used(t, api), "flood 6, calls 2")
	})
}

func TestAPanicLeavesNothingForTheNextCall(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		g := guardOf(byIP("flood", perMinute(2)))
		s.serve(func(context.Context) error { panic("broken") }, g, g)
		testkit.Equal(t, "the codes", fmt.Sprint(s.call().Code(), s.call().Code(), s.call().Code()), "Internal Internal ResourceExhausted")
	})
}

// withBegin serves a handler that calls Begin, behind the login's interceptor and behind none.
func withBegin(t *testing.T, test func(t *testing.T, s *site, verified chan struct{})) {
	for _, mounted := range []int{0, 2} {
		both(t, func(t *testing.T, s *site) {
			verified := make(chan struct{})
			login := core.NewLoginGuard(core.Login{
				IP: keyfunc.IP(), Account: keyfunc.User(userKey{}), Penalty: core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour},
			}, core.WithClock(new(testkit.Clock).Now))
			s.serve(func(ctx context.Context) error {
				if a, err := grpclimit.Begin(ctx, login, "ann"); err != nil || !a.Allowed {
					return status.Error(codes.ResourceExhausted, a.RetryAfter.String())
				}
				<-verified
				if metadata.ValueFromIncomingContext(ctx, "right") != nil {
					grpclimit.Succeeded(ctx)
				}
				return nil
			}, []*core.Guard{login, login}[:mounted]...)
			test(t, s, verified)
		})
	}
}

func TestBeginChargesOneTryAndSucceededReachesIt(t *testing.T) {
	withBegin(t, func(t *testing.T, s *site, verified chan struct{}) {
		close(verified)
		testkit.Equal(t, "right logins", s.admits(20, "user", "ann", "right", "yes"), 20)
		testkit.Equal(t, "wrong ones", s.admits(9, "user", "ann"), 5)
	})
}

func TestADenialThatRunningAttemptsCouldUndoSaysASecond(t *testing.T) {
	withBegin(t, func(t *testing.T, s *site, verified chan struct{}) {
		replies := make(chan reply, 8)
		for range 8 {
			go func() { replies <- s.call("user", "ann", "right", "yes") }()
		}
		for range 3 {
			if r := receive(t, replies); r.retryDelay() != time.Second && r.Message() != "1s" {
				t.Errorf("told %v, %s", r.retryDelay(), r.Message())
			}
		}
		close(verified)
		for range 5 {
			testkit.Equal(t, "a login", receive(t, replies).Code(), codes.OK)
		}
		testkit.Equal(t, "afterwards", s.admits(1, "user", "ann"), 1)
	})
}
