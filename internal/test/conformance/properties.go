package conformance

import (
	"math/rand/v2"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

var properties = []test{
	{"every algorithm agrees with its definition", func(b *bench) {
		b.long()
		for seed := range uint64(algorithms * 20) {
			rng := rand.New(rand.NewPCG(seed, 1))
			b.clock.Set(testkit.Epoch.Add(time.Duration(rng.Int64N(1e12)) * time.Microsecond))
			m := randomModel(rng, int(seed%algorithms))
			l := b.limiter(m.limit)
			for step := range 30 {
				now, cost := b.clock.Now().UnixNano(), 1+rng.Int64N([]int64{1, m.size/4 + 1, m.size}[rng.IntN(3)])
				d := b.take(l, int(cost))
				if fault := m.check(now, cost, d); fault != "" {
					b.Fatalf("seed %d, step %d, %v, cost %d: %s in %+v", seed, step, m.limit, cost, fault, d)
				}
				b.clock.Advance(NextStep(rng, time.Duration(m.span), d))
			}
		}
	}},
}

// NextStep moves a timeline on in whole microseconds, often to the very edge of
// what the last decision promised.
func NextStep(rng *rand.Rand, span time.Duration, last core.Decision) time.Duration {
	steps := []time.Duration{
		0, 0, span, time.Duration(rng.Int64N(int64(span) / 8)), time.Duration(rng.Int64N(int64(span))),
		max(last.RetryAfter-1, 0), last.RetryAfter + time.Microsecond - 1, last.ResetAfter + time.Microsecond - 1,
	}
	return steps[rng.IntN(len(steps))].Truncate(time.Microsecond)
}

// check records a decision, and says what is wrong with it, if anything is.
func (m *model) check(now, cost int64, d core.Decision) string {
	if d.Allowed != m.fits(m, now, cost) {
		return "wrong Allowed"
	}
	if d.Allowed {
		m.history = append(m.history, admission{now, cost})
	}
	left, retry, reset := int64(d.Remaining), now+int64(d.RetryAfter), now+int64(d.ResetAfter)
	switch {
	case int64(d.Limit) != m.size:
		return "wrong Limit"
	case left > 0 && !m.fits(m, now, left), m.fits(m, now, left+1):
		return "wrong Remaining"
	case d.Allowed && d.RetryAfter != 0, !d.Allowed && (!m.fits(m, retry, cost) || m.fits(m, retry-1, cost)):
		return "wrong RetryAfter"
	case !m.fits(m, reset, m.size) || m.fits(m, reset-1, m.size):
		return "wrong ResetAfter"
	default:
		return ""
	}
}
