package conformance

import (
	"math"
	"math/big"
	"math/rand/v2"
	"time"
	_ "time/tzdata" // for a machine without zones

	"github.com/weir-go/weir/core"
)

// model is an algorithm as its definition reads: every admission remembered,
// and exact fractions. It shares no code with the real ones.
type model struct {
	limit   core.Limit
	n, size int64
	span    int64
	// fits reports whether a cost would be admitted at now.
	fits    func(m *model, now, cost int64) bool
	history []admission
}

type admission struct{ at, cost int64 }

const mostInABucket = min(1_000_000_000_000, math.MaxInt-1)

// randomModel draws from the whole stated range, and often from its small end.
func randomModel(rng *rand.Rand, algorithm int) *model {
	most := []int{3, 12, 1000, 1_000_000_000}
	if algorithm <= leakyBucket {
		most = append(most, mostInABucket, mostInABucket)
	}
	count := func() int { return 1 + rng.IntN(most[rng.IntN(len(most))]) }
	longest := []time.Duration{time.Millisecond, time.Second, time.Hour, 92*24*time.Hour - time.Millisecond}[rng.IntN(4)]
	span := time.Millisecond + time.Duration(rng.Int64N(int64(longest)))
	if rng.IntN(3) > 0 {
		span = span.Truncate(time.Millisecond)
	}
	n, size := count(), count()
	size = int(min(float64(size), float64(n)*float64(100*365*24*time.Hour/span/1000+1))) // so that a bucket refills before the clock's end
	return newModel(algorithm, n, span, size)
}

// The algorithms, in the order of [Limits], and then a calendar's.
const (
	tokenBucket = iota
	leakyMeter
	leakyBucket
	fixedWindow
	slidingLog
	slidingCounter
	strictWindow
	windowFromFirstUse
	weekly
	algorithms
)

// newModel uses size only for a bucket.
func newModel(algorithm, n int, span time.Duration, size int) *model {
	m := &model{n: int64(n), size: int64(n), span: int64(span)}
	switch algorithm {
	case tokenBucket:
		m.limit, m.size, m.fits = core.TokenBucket(n, span, size), int64(size), bucketFits
	case leakyMeter:
		m.limit, m.size, m.fits = core.LeakyMeter(n, span, size), int64(size), bucketFits
	case leakyBucket:
		m.limit, m.size, m.fits = core.LeakyBucket(n, span, size), int64(size)+1, queueFits
	case fixedWindow:
		m.limit, m.fits = core.FixedWindow(n, span), fixedFits
	case slidingLog:
		m.limit, m.fits = core.SlidingLog(n, span), logFits
	case slidingCounter:
		m.limit, m.fits = core.SlidingCounter(n, span), counterFits
	case strictWindow:
		m.limit, m.fits = core.StrictWindow(n, span), strictFits
	case windowFromFirstUse:
		m.limit, m.fits = core.WindowFromFirstUse(n, span), firstUseFits
	case weekly: // n picks the day, and the span is a week
		zone, _ := time.LoadLocation("America/Havana") // whose clocks change at midnight
		first := time.Weekday(n % 7)
		m.limit, m.fits, m.span = core.Weekly(n, first, zone), weekFits(first, zone), int64(7*24*time.Hour)
	}
	return m
}

func rat(n int64) *big.Rat { return big.NewRat(n, 1) }

// level replays the history into a bucket that leaks n per span.
func (m *model) level(now int64) *big.Rat {
	level, last := rat(0), int64(0)
	for _, a := range append(m.history[:len(m.history):len(m.history)], admission{at: now}) {
		leaked := new(big.Rat).Mul(rat(a.at-last), big.NewRat(m.n, m.span))
		if level.Sub(level, leaked).Sign() < 0 {
			level = rat(0)
		}
		level.Add(level, rat(a.cost))
		last = a.at
	}
	return level
}

func bucketFits(m *model, now, cost int64) bool { return m.level(now).Cmp(rat(m.size-cost)) <= 0 }
func queueFits(m *model, now, _ int64) bool     { return m.level(now).Sign() == 0 }

func (m *model) sum(counts func(at int64) bool) (total int64) {
	for _, a := range m.history {
		if counts(a.at) {
			total += a.cost
		}
	}
	return total
}

func (m *model) inWindow(index int64) int64 {
	return m.sum(func(at int64) bool { return at/m.span == index })
}

func fixedFits(m *model, now, cost int64) bool { return m.inWindow(now/m.span)+cost <= m.n }

func firstUseFits(m *model, now, cost int64) bool {
	var start int64
	for _, a := range append(m.history[:len(m.history):len(m.history)], admission{at: now}) {
		if a.at >= start+m.span {
			start = a.at
		}
	}
	return m.sum(func(at int64) bool { return at >= start })+cost <= m.n
}

// weekFits names each week by the date of its first day.
func weekFits(first time.Weekday, zone *time.Location) func(m *model, now, cost int64) bool {
	weekOf := func(at int64) time.Time {
		year, month, day := time.Unix(0, at).In(zone).Date()
		date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		for date.Weekday() != first {
			date = date.AddDate(0, 0, -1)
		}
		return date
	}
	return func(m *model, now, cost int64) bool {
		return m.sum(func(at int64) bool { return weekOf(at).Equal(weekOf(now)) })+cost <= m.n
	}
}

func logFits(m *model, now, cost int64) bool {
	return m.sum(func(at int64) bool { return at > now-m.span })+cost <= m.n
}

func strictFits(m *model, now, cost int64) bool {
	grain := (m.span + 31) / 32
	return m.sum(func(at int64) bool { return (at+grain-1)/grain*grain > now-m.span })+cost <= m.n
}

func counterFits(m *model, now, cost int64) bool {
	weighted := new(big.Rat).Mul(rat(m.inWindow(now/m.span-1)), big.NewRat(m.span-now%m.span, m.span))
	return weighted.Cmp(rat(m.n-m.inWindow(now/m.span)-cost)) <= 0
}
