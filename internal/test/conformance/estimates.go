package conformance

import (
	"net/http"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// untilMidnight is what a daily quota tells a key that is really used up.
func (b *bench) untilMidnight() time.Duration {
	return b.clock.Now().Truncate(24 * time.Hour).Add(24 * time.Hour).Sub(b.clock.Now())
}

var estimates = []test{
	{"a denial that open estimates could undo says a second", func(b *bench) {
		l := b.limiter(core.Daily(3000, nil))
		b.take(l, 1000)
		open := []*core.Reservation{b.reserve(l, 500), b.reserve(l, 500), b.reserve(l, 500), b.reserve(l, 500)}
		testkit.Equal(b, "a fifth estimate's wait", b.reserve(l, 500).RetryAfter, time.Second)
		testkit.Equal(b, "a peek's", b.peek(l).RetryAfter, time.Second)
		testkit.Equal(b, "that of all that could come back", b.take(l, 2000).RetryAfter, time.Second)
		testkit.Equal(b, "that of more", b.take(l, 2001).RetryAfter, b.untilMidnight())

		testkit.NoError(b, open[0].Settle(b.Context(), 500))
		testkit.NoError(b, open[1].Settle(b.Context(), 1499))
		testkit.Equal(b, "in debt, with one unit to hope for", b.take(l, 1).RetryAfter, time.Second)
		testkit.Equal(b, "and two", b.take(l, 2).RetryAfter, b.untilMidnight())
		testkit.NoError(b, open[2].Settle(b.Context(), 500))
		testkit.NoError(b, open[3].Settle(b.Context(), 500))
		testkit.Equal(b, "when all are settled", b.take(l, 1).RetryAfter, b.untilMidnight())
	}},
	{"estimates are believed for a minute after the last admission", func(b *bench) {
		l := b.limiter(core.Daily(1000, nil))
		b.reserve(l, 500)
		b.clock.Advance(time.Hour)
		b.reserve(l, 500)
		b.clock.Advance(time.Minute - time.Microsecond)
		testkit.Equal(b, "the wait within it", b.take(l, 1000).RetryAfter, time.Second)
		b.clock.Advance(time.Microsecond)
		testkit.Equal(b, "the wait after it", b.take(l, 1).RetryAfter, b.untilMidnight())
	}},
	{"right estimates are closed, however many", func(b *bench) {
		l := b.limiter(core.Daily(130, nil))
		for range 130 {
			testkit.NoError(b, b.reserve(l, 1).Settle(b.Context(), 1))
		}
		testkit.Eventually(b, 30*time.Second, "the true wait", func() bool { return b.peek(l).RetryAfter == b.untilMidnight() })
	}},
	{"open estimates earn no strike, and a block is told as it is", func(b *bench) {
		tier := core.Daily(500, nil)
		for _, limitFor := range []func(core.Request) core.Limit{nil, func(core.Request) core.Limit { return tier }} {
			rule := core.Rule{
				Name: "tokens", Key: keyfunc.IP(), Limit: tier, LimitFor: limitFor, Cost: costing(400), Settle: core.AsReported,
				Penalty: core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour},
			}
			if limitFor != nil {
				rule.Limit = core.FixedWindow(1, time.Hour)
			}
			g := b.guard(rule)
			retryAfter := func() string { return testkit.Send(g, testkit.Get(ann)).Header().Get("Retry-After") }
			testkit.Serve(g, testkit.Get(ann), func(_ http.ResponseWriter, r *http.Request) {
				testkit.Equal(b, "two waits during a request", retryAfter()+retryAfter(), "11")
				core.SetCost(r.Context(), "tokens", 10)
			})
			testkit.Equal(b, "served afterwards", spend(g, 3, 200, http.StatusOK), 1)
			testkit.Equal(b, "the wait of a key that is used up is long", len(retryAfter()) > 3, true)
		}
	}},
}
