package core_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

type callerKey struct{}

func TestDecisionContextHearsEveryEventWithItsCallersContext(t *testing.T) {
	as := func(name string) context.Context { return context.WithValue(t.Context(), callerKey{}, name) }
	tenant := keyfunc.Func("tenant", func(r core.Request) (string, error) {
		return "t", map[string]error{"broken": errors.New("down")}[r.Value(callerKey{}).(string)]
	})
	g := core.NewGuard([]core.Rule{{Name: "r", Key: tenant, Limit: core.SlidingLog(1, time.Hour)}},
		core.WithSkip(func(r core.Request) bool { return r.Value(callerKey{}) == "skipped" }), core.WithLogger(new(testkit.Log).Logger()))
	login := core.NewLoginGuard(core.Login{IP: keyfunc.IP()})
	l := core.NewLimiter(core.TokenBucket(4, time.Hour, 4))
	var heard []string
	for _, o := range []core.Observable{g, login, l} {
		o.Observe(core.Observer{DecisionContext: func(ctx context.Context, e core.Event) {
			if e.Decisive {
				heard = append(heard, fmt.Sprint(ctx.Value(callerKey{}), " ", e.Outcome))
			}
		}})
	}
	for _, name := range []string{"first", "second", "broken", "skipped"} {
		testkit.Send(g, testkit.Get("203.0.113.7").WithContext(as(name)))
	}
	_, _ = login.Begin(as("begin"), netip.IPv6Loopback(), "ann")
	_, _ = l.Allow(as("allow"), "k")
	_ = l.Wait(as("wait"), "k")
	_, _ = l.Reserve(as("reserve"), "k", 1)
	_ = core.NewPacer(l).Wait(as("pace"), "k")
	_, _ = l.AllowN(as("more"), "k", 2)
	testkit.Equal(t, "heard", strings.Join(heard, ", "), "first allowed, second denied, broken failed, skipped allowed, "+
		"begin allowed, allow allowed, wait allowed, reserve allowed, pace allowed, more denied")
}

// askedSource counts the calls for its context.
type askedSource struct {
	nethttp.Source
	asked *int
}

func (s *askedSource) Context() context.Context {
	*s.asked++
	return s.Source.Context()
}

func TestContextIsAskedForOnlyIfAnObserverWantsIt(t *testing.T) {
	limit := core.TokenBucket(1_000_000, time.Second, 1_000_000)
	g, l := core.NewGuard([]core.Rule{{Name: "r", Key: keyfunc.Global(), Limit: limit}}), core.NewLimiter(limit)
	src, header := askedSource{nethttp.Source{Request: testkit.Get("203.0.113.7")}, new(int)}, nethttp.Header(http.Header{})
	allocations := func() float64 {
		return testing.AllocsPerRun(100, func() {
			clear(header)
			core.Start(g, src, header, false)
			_, _ = l.Allow(t.Context(), "k")
		})
	}
	observe := func(o core.Observer) {
		g.Observe(o)
		l.Observe(o)
	}
	unobserved := allocations()
	observe(core.Observer{Decision: func(core.Event) {}})
	plain := allocations()
	testkit.Equal(t, "asked", *src.asked, 0)
	observe(core.Observer{DecisionContext: func(context.Context, core.Event) {}})
	withContext := allocations()
	testkit.Equal(t, "asked", *src.asked, 101)
	testkit.CountsAllocations(t)
	testkit.Equal(t, "allocations", [2]float64{plain, withContext}, [2]float64{unobserved, unobserved})
}
