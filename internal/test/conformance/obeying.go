package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

// A client works out its next pause from a response that leaves it r units for t.
type client func(r int, t time.Duration) time.Duration

var clients = map[string]client{
	"paces": func(r int, t time.Duration) time.Duration { return t / time.Duration(r+1) },
	"bursts": func(r int, t time.Duration) time.Duration {
		if r > 0 {
			return 0
		}
		return t
	},
}

var relativeForms = [][]headers.Form{
	{headers.Draft11}, {headers.Draft12}, {headers.Draft7}, {headers.Draft6}, {headers.XRateLimit}, {headers.Draft11, headers.EveryRule},
}

var leftAndWindow = regexp.MustCompile(`(?:;r|;a|remaining)=(\d+)(?:;t|;w|, reset)=(\d+)`)

func readQuota(h http.Header) (r int, t time.Duration) {
	left, window := h.Get("RateLimit-Remaining")+h.Get("X-RateLimit-Remaining"), h.Get("RateLimit-Reset")+h.Get("X-RateLimit-Reset")
	if m := leftAndWindow.FindStringSubmatch(h.Get("RateLimit")); m != nil {
		left, window = m[1], m[2]
	}
	r, _ = strconv.Atoi(left)
	t, _ = time.ParseDuration(window + "s")
	return r, t
}

func (b *bench) guardIn(forms []headers.Form, rules ...core.Rule) *core.Guard {
	return core.NewGuard(rules, append(b.store(b.T, b.clock), core.WithHeaders(forms...))...)
}

// obey returns the units a span that a client gets. It leaves out the first two spans, which start with a full allowance.
func (b *bench) obey(g *core.Guard, pause client, span time.Duration, spans int) float64 {
	b.Helper()
	var elapsed, measured time.Duration
	sent := 0
	for measured < time.Duration(spans)*span {
		w := testkit.Send(g, testkit.Get(ann))
		r, t := readQuota(w.Header())
		if w.Code != http.StatusOK || t == 0 {
			b.Fatalf("after %v: %d %v", elapsed, w.Code, w.Header())
		}
		wait := (pause(r, t) + time.Microsecond - 1).Truncate(time.Microsecond)
		if b.clock.Advance(wait); elapsed >= 2*span {
			sent, measured = sent+1, measured+wait
		}
		elapsed += wait
	}
	return float64(sent) * float64(span) / float64(measured)
}

var obeying = []test{
	{"a client that obeys the fields is never denied, and gets the rate", func(b *bench) {
		random := rand.New(rand.NewPCG(1, 2))
		try := func(limit core.Limit, n int, span time.Duration, spans int) {
			for _, name := range []string{"paces", "bursts"} {
				forms, start := relativeForms[random.IntN(len(relativeForms))], time.Duration(random.Int64N(int64(span))).Truncate(time.Microsecond)
				b.each([]core.Limit{limit}, func(b *bench, limit core.Limit) {
					b.clock.Advance(start)
					g := b.guardIn(forms, core.Rule{Name: "api", Key: keyfunc.IP(), Limit: limit})
					want := 0.9 * float64(n)
					if limit.Algorithm() == "sliding-counter" && n < 20 {
						want = 0.9 * float64(n-1) // its formula admits no more than n-1 to any steady client
					} else if limit.Algorithm() == "strict-window" && span < 14*time.Second {
						want *= 32.0 / 33 // it holds a unit for up to a 32nd of the window more
					}
					if got := b.obey(g, clients[name], span, spans); got < want {
						b.Errorf("a client that %s by %v from %v got %.1f of %d", name, forms, start, got, n)
					}
				})
			}
		}
		for i, span := range []time.Duration{10 * time.Second, 10 * time.Second, 12500 * time.Millisecond, time.Minute, time.Hour} {
			n := 1 + random.IntN([]int{90, 5}[i%2])
			for _, limit := range append(bursting(n, span), core.TokenBucket(n, span, 2*n)) {
				try(limit, n, span, 12)
			}
		}
		try(core.SlidingCounter(1000, time.Hour), 1000, time.Hour, 2)
		try(core.Daily(20, time.UTC), 20, 24*time.Hour, 12)
		try(core.Monthly(20, 31, time.UTC), 20, 30*24*time.Hour, 12)
	}},
}

// fields tests the rate-limit fields as a client reads them.
var fields = []test{
	{"when nothing is left, t is long enough for the same cost", func(b *bench) {
		b.each(bursting(6, time.Minute), func(b *bench, limit core.Limit) {
			g := b.guard(core.Rule{Name: "api", Key: keyfunc.IP(), Limit: limit, Cost: costInHeader})
			for _, cost := range []string{"1", "1", "4"} {
				b.clock.Advance(10 * time.Second)
				if r, t := readQuota(testkit.Send(g, testkit.Get(ann, "Cost: "+cost)).Header()); cost == "4" {
					testkit.Equal(b, "less than the cost is left", r < 4, true)
					b.clock.Advance(t)
				}
			}
			testkit.Equal(b, "the status", testkit.Send(g, testkit.Get(ann, "Cost: 4")).Code, http.StatusOK)
		})
	}},
	{"of two rules that are used up, the longer wait is told", func(b *bench) {
		g := b.guard(
			core.Rule{Name: "log", Key: keyfunc.IP(), Limit: core.SlidingLog(2, time.Minute)},
			core.Rule{Name: "bucket", Key: keyfunc.IP(), Limit: core.TokenBucket(1, 30*time.Second, 1)},
		)
		testkit.Send(g, testkit.Get(ann))
		b.clock.Advance(50 * time.Second)
		testkit.Equal(b, "RateLimit", testkit.Send(g, testkit.Get(ann)).Header().Get("RateLimit"), `"bucket";r=0;t=30`)
	}},
	{"an inner denial waits for an outer sliding window, and no longer", func(b *bench) {
		outer := b.guard(core.Rule{Name: "outer", Key: keyfunc.IP(), Limit: core.SlidingLog(2, time.Minute)})
		inner := b.guard(core.Rule{Name: "inner", Key: keyfunc.IP(), Limit: core.SlidingLog(1, 25*time.Second)})
		send := func() *http.Response {
			return testkit.Serve(outer, testkit.Get(ann), nethttp.Middleware(inner)(http.NotFoundHandler()).ServeHTTP).Result()
		}
		send()
		b.clock.Advance(20 * time.Second)
		testkit.Equal(b, "Retry-After", send().Header.Get("Retry-After"), "40")
		b.clock.Advance(40 * time.Second)
		testkit.Equal(b, "the handler's status", send().StatusCode, http.StatusNotFound)
	}},
	{"the GitHub form and the decision tell when all is back", func(b *bench) {
		g := b.guardIn([]headers.Form{headers.Draft11, headers.GitHub}, hourly("api", keyfunc.IP(), 2))
		events := testkit.Observe(g)
		testkit.Send(g, testkit.Get(ann))
		b.clock.Advance(40 * time.Minute)
		h := testkit.Send(g, testkit.Get(ann)).Header()
		testkit.Equal(b, "RateLimit", h.Get("RateLimit"), `"api";r=0;t=1200`)
		testkit.Equal(b, "X-RateLimit-Reset", h.Get("X-RateLimit-Reset"), fmt.Sprint(b.clock.Now().Add(time.Hour).Unix()))
		testkit.Equal(b, "ResetAfter", events.Last().Decision.ResetAfter, time.Hour)
	}},
	{"a limiter tells what is left beside a cost that can never fit", func(b *bench) {
		b.each(append(bursting(3, time.Minute), core.Daily(3, time.UTC)), func(b *bench, limit core.Limit) {
			l := b.limiter(limit)
			want, _ := l.AllowN(b.Context(), "k", 1)
			want.Allowed = false
			testkit.Equal(b, "left at first", want.Remaining, max(want.Limit-1, 0))
			events := testkit.Observe(l)
			d, allowErr := l.AllowN(b.Context(), "k", 4)
			r, reserveErr := l.Reserve(b.Context(), "k", 4)
			for _, err := range []error{allowErr, reserveErr, l.WaitN(b.Context(), "k", 4)} {
				testkit.Equal(b, "ErrCostTooHigh", errors.Is(err, core.ErrCostTooHigh), true)
			}
			testkit.Equal(b, "the decisions", [3]core.Decision{d, r.Decision, events.Last().Decision}, [3]core.Decision{want, want, want})
		})
	}},
	{"Blocked is a plain denial, except to a caller who would wait", func(b *bench) {
		l := b.limiter(core.Blocked())
		events := testkit.Observe(l)
		one, oneErr := l.Allow(b.Context(), "k")
		none, noneErr := l.AllowN(b.Context(), "k", 0)
		job, jobErr := l.Reserve(b.Context(), "k", 0)
		peeked, peekErr := l.Peek(b.Context(), "k")
		testkit.NoError(b, errors.Join(oneErr, noneErr, jobErr, peekErr, job.Release(b.Context())))
		testkit.Equal(b, "the decisions", [4]core.Decision{one, none, job.Decision, peeked}, [4]core.Decision{})
		testkit.Equal(b, "the events", events.Tally(), "default denied 3")
		for _, err := range []error{l.Wait(b.Context(), "k"), core.NewPacer(l).Wait(b.Context(), "k")} {
			testkit.Equal(b, "ErrCostTooHigh", errors.Is(err, core.ErrCostTooHigh), true)
		}
	}},
	{"a guard tells what is left beside a cost that can never fit, with no charge and no strike", func(b *bench) {
		units := hourly("units", keyfunc.IP(), 3)
		units.Cost, units.Penalty = costInHeader, core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour}
		plan := hourly("plan", keyfunc.IP(), 9)
		plan.LimitFor = func(r core.Request) core.Limit {
			return map[string]core.Limit{"banned": core.Blocked()}[r.Header("Plan")]
		}
		g := b.guardIn([]headers.Form{headers.Draft11, headers.EveryRule}, plan, units)
		events := testkit.Observe(g)
		testkit.Send(g, testkit.Get(ann, "Cost: 3"))
		w := testkit.Send(g, testkit.Get(ann, "Cost: 4"))
		testkit.Equal(b, "the response", fmt.Sprint(w.Code, w.Header()["Ratelimit"], w.Header()["Retry-After"]), `429 ["plan";r=8;t=3600, "units";r=0;t=3600] []`)
		testkit.Equal(b, "the event", events.Last().Decision, core.Decision{Limit: 3, Used: 3, ResetAfter: time.Hour})
		testkit.Equal(b, "RateLimit when blocked", testkit.Send(g, testkit.Get(ann, "Cost: 4", "Plan: banned")).Header().Get("RateLimit"), "")
		testkit.Equal(b, "a free request, which a strike would block", testkit.Send(g, testkit.Get(ann, "Cost: 0")).Code, http.StatusOK)
	}},
}
