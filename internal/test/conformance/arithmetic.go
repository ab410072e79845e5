package conformance

import (
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

var arithmetic = []test{
	{"the sliding counter weighs the previous window", func(b *bench) {
		l := b.limiter(core.SlidingCounter(10, time.Minute))
		b.take(l, 10)
		b.clock.Advance(90 * time.Second)
		testkit.Equal(b, "admitted 30 s in", b.drain(l), 5)
		testkit.Equal(b, "RetryAfter", b.take(l, 1).RetryAfter, 6*time.Second)
	}},
	{"spans under a second work", func(b *bench) {
		b.each(bursting(2, 500*time.Millisecond), func(b *bench, limit core.Limit) {
			testkit.Equal(b, "admitted", b.drain(b.limiter(limit)), 2)
		})
	}},
	{"a client that keeps calling is admitted again", func(b *bench) {
		want := map[core.Limit]string{
			core.SlidingLog(3, 6*time.Second):     "+++---+++---+++---",
			core.SlidingCounter(3, 6*time.Second): "+++-----+-+-+--+--",
		}
		for limit, want := range want {
			b.clock.Set(testkit.Epoch)
			l, got := b.limiter(limit), ""
			for range want {
				got += map[bool]string{true: "+", false: "-"}[b.take(l, 1).Allowed]
				b.clock.Advance(time.Second)
			}
			testkit.Equal(b, limit.String(), got, want)
		}
	}},
	{"a fixed window resets on the hour", func(b *bench) {
		l := b.limiter(core.FixedWindow(5, time.Hour))
		b.clock.Advance(59 * time.Minute)
		b.drain(l)
		testkit.Equal(b, "RetryAfter", b.take(l, 1).RetryAfter, time.Minute)
		b.clock.Advance(time.Minute)
		testkit.Equal(b, "admitted in the next hour", b.drain(l), 5)
	}},
	{"a window from first use starts with each key's first charge", func(b *bench) {
		l := b.limiter(core.WindowFromFirstUse(5, time.Hour))
		b.peek(l)
		b.take(l, 0)
		b.clock.Advance(59 * time.Minute)
		b.take(l, 1)
		b.clock.Advance(20 * time.Minute)
		testkit.Equal(b, "admitted", b.drain(l), 4)
		testkit.Equal(b, "RetryAfter", b.take(l, 1).RetryAfter, 40*time.Minute)
		b.clock.Advance(47 * time.Minute)
		testkit.Equal(b, "the next window's length", b.take(l, 1).ResetAfter, time.Hour)
	}},
	{"a window from first use takes no refund of the one before", func(b *bench) {
		for _, span := range []time.Duration{time.Hour, time.Hour - 1} {
			l := b.limiter(core.WindowFromFirstUse(5, span))
			early, late := b.reserve(l, 2), b.reserve(l, 2)
			testkit.NoError(b, early.Release(b.Context()))
			testkit.Equal(b, "left in the same window", b.peek(l).Remaining, 3)
			b.clock.Advance(time.Hour)
			b.take(l, 4)
			testkit.NoError(b, late.Release(b.Context()))
			testkit.Equal(b, "left in the next", b.peek(l).Remaining, 1)
		}
	}},
	{"a week starts afresh at midnight on its day", func(b *bench) {
		l := b.limiter(core.Weekly(5, time.Sunday, nil)) // the clock starts on a Thursday
		b.take(l, 2)
		b.clock.Advance(2 * day)
		testkit.Equal(b, "admitted on Saturday", b.drain(l), 3)
		testkit.Equal(b, "RetryAfter", b.take(l, 1).RetryAfter, day)
		b.checkRetry(l, 5)
		testkit.Equal(b, "the next week's length", b.peek(l).ResetAfter, 7*day)
	}},
	{"a bucket counts a terabyte to the byte", func(b *bench) {
		const n = mostInABucket - 11 // which shares no factor with a span
		for _, span := range []time.Duration{time.Millisecond, time.Second, 92 * day} {
			l := b.limiter(core.TokenBucket(n, span, n))
			testkit.Equal(b, "Remaining", b.take(l, n-1).Remaining, 1)
			testkit.Equal(b, "admitted", b.drain(l), 1)
			b.clock.Advance(span / 2)
			testkit.Equal(b, "refilled in half the span", b.peek(l).Remaining, n/2)
			testkit.NoError(b, b.reserve(l, n/4).Settle(b.Context(), 7))
			testkit.Equal(b, "left after a refund", b.peek(l).Remaining, n/2-7)
			b.checkRetry(l, n)
		}
	}},
	{"an idle queue saves up no burst", func(b *bench) {
		l := b.limiter(core.LeakyBucket(1, time.Second, 50))
		b.take(l, 1)
		b.clock.Advance(30 * time.Second)
		testkit.Equal(b, "started at once", b.drain(l), 1)
	}},
	{"a bucket called for an hour gives one burst", func(b *bench) {
		l, admitted := b.limiter(core.TokenBucket(1, time.Minute, 10)), 0
		for range 240 {
			admitted += b.drain(l)
			b.clock.Advance(15 * time.Second)
		}
		testkit.Equal(b, "admitted", admitted, 10+59)
	}},
	{"the largest numbers stay exact", func(b *bench) {
		const n, span = 1_000_000_000, 92 * 24 * time.Hour
		b.each(bursting(n-63, span), func(b *bench, limit core.Limit) {
			l := b.limiter(limit)
			testkit.Equal(b, "Remaining", b.take(l, n-64).Remaining, 1)
			testkit.Equal(b, "admitted", b.drain(l), 1)
			b.checkRetry(l, n/3)
		})
	}},
	{"parallel callers get exactly the limit, across many edges", func(b *bench) {
		b.each(Limits(20, time.Second), func(b *bench, limit core.Limit) {
			parallel, serial := b.limiter(limit), b.limiter(limit)
			for range 8 {
				var failures atomic.Int64
				admitted := testkit.CountParallel(64, func(int) bool {
					d, err := parallel.Allow(b.Context(), "k")
					if err != nil || d.Degraded {
						failures.Add(1)
					}
					return d.Allowed
				})
				testkit.Equal(b, "failures", failures.Load(), 0)
				testkit.Equal(b, "admitted", admitted, b.drain(serial))
				b.clock.Advance(700 * time.Millisecond)
			}
			other, err := parallel.Peek(b.Context(), "other")
			testkit.NoError(b, err)
			testkit.Equal(b, "another key", other, b.peek(b.limiter(limit)))
		})
	}},
}

// bursting is the limits that admit all n at once.
func bursting(n int, span time.Duration) []core.Limit {
	all := Limits(n, span)
	return append(all[:2], all[3:]...)
}
