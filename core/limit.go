package core

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/problems"
)

// Limit is an algorithm with its numbers: a small value that can be compared
// with ==. The zero Limit is not a valid limit.
//
// Counts are from 1 to 10⁹, and spans from 1 ms to 92 days; [Daily] and [Monthly]
// count further. The constructors panic on anything else; [ParseLimit] returns
// an error.
type Limit struct{ spec algo.Spec }

// TokenBucket admits a cost when the bucket holds it. The bucket starts full,
// holds burst, and refills evenly at n per per. It is the default for APIs.
func TokenBucket(n int, per time.Duration, burst int) Limit {
	return mustLimit("TokenBucket", algo.TokenBucket, n, per, burst)
}

// LeakyMeter admits a cost when it fits under capacity. The level starts empty
// and drains at n per per. Its decisions are those of a [TokenBucket].
func LeakyMeter(n int, per time.Duration, capacity int) Limit {
	return mustLimit("LeakyMeter", algo.LeakyMeter, n, per, capacity)
}

// LeakyBucket starts each unit per/n after the one before, with at most queue
// units waiting. [Limiter.Wait] and the middleware delay callers, in order;
// [Limiter.Allow] admits only what can start now. It suits a downstream that
// cannot take bursts.
func LeakyBucket(n int, per time.Duration, queue int) Limit {
	return mustLimit("LeakyBucket", algo.LeakyBucket, n, per, queue)
}

// FixedWindow admits n in each window, aligned to the Unix epoch. Up to 2n can
// pass across the edge between two windows.
func FixedWindow(n int, window time.Duration) Limit {
	return mustLimit("FixedWindow", algo.FixedWindow, n, window, 0)
}

// SlidingLog admits at most n in any window, exactly. It remembers when each
// was admitted, so it suits small limits.
func SlidingLog(n int, window time.Duration) Limit {
	return mustLimit("SlidingLog", algo.SlidingLog, n, window, 0)
}

// SlidingCounter estimates a sliding window from two fixed ones. It admits a
// cost when previous × (window − elapsed) / window + current + cost ≤ n. At
// worst, 2n − 1 pass in one true window. It suits quotas at scale.
func SlidingCounter(n int, window time.Duration) Limit {
	return mustLimit("SlidingCounter", algo.SlidingCounter, n, window, 0)
}

// StrictWindow is a [SlidingLog] with times rounded up to a 32nd of the window.
// It never admits more than n in any window, keeps at most 33 live entries for
// a key, and leaves about 3% unused at saturation. It suits billing.
func StrictWindow(n int, window time.Duration) Limit {
	return mustLimit("StrictWindow", algo.StrictWindow, n, window, 0)
}

// Daily admits n from one midnight in loc to the next, by the store's clock. n is
// at most 10¹⁵ − 1, and a nil loc is UTC. It panics if loc is [time.Local], or is
// not what [time.LoadLocation] gives for its name.
//
// A key keeps its usage when n changes, and starts afresh in another zone.
func Daily(n int, loc *time.Location) Limit {
	var faults problems.List
	spec := limits.Calendar(&faults, n, 0, loc)
	faults.Check("core.Daily")
	return Limit{spec}
}

// Monthly admits n from midnight on a day of each month, from 1 to 31. A month that
// lacks the day uses its last. n and loc are as in [Daily]. It needs [WithStore],
// or else [WithMemoryStore].
//
// A key starts afresh on another day or zone, so do not let customers change those freely.
func Monthly(n, day int, loc *time.Location) Limit {
	var faults problems.List
	spec := limits.Calendar(&faults, n, limits.CheckDay(&faults, day), loc)
	faults.Check("core.Monthly")
	return Limit{spec}
}

// InFlight admits a cost while at most n units are held at once. A request holds
// its own until its response ends, and a [Reservation] until it is settled. It
// does not queue, and its denials guess that a second will be enough.
func InFlight(n int) Limit {
	var faults problems.List
	spec := limits.InFlight(&faults, n)
	faults.Check("core.InFlight")
	return Limit{spec}
}

// Unlimited admits everything.
func Unlimited() Limit { return Limit{algo.Spec{Kind: algo.Unlimited}} }

// Blocked admits nothing, not even a cost of zero. A guard answers 429 without
// Retry-After, and a limiter returns [ErrCostTooHigh].
func Blocked() Limit { return Limit{algo.Spec{Kind: algo.Blocked}} }

// FromRate is the [TokenBucket] with the numbers of a golang.org/x/time/rate
// limiter. rate.Inf admits everything, whatever the burst.
func FromRate(r rate.Limit, burst int) Limit {
	if r >= rate.Inf {
		return Unlimited()
	}
	var faults problems.List
	n, per := limits.Fraction(&faults, float64(r))
	spec := limits.New(&faults, algo.TokenBucket, n, per, burst)
	faults.Check("core.FromRate")
	return Limit{spec}
}

func mustLimit(caller string, kind algo.Kind, n int, per time.Duration, size int) Limit {
	var faults problems.List
	spec := limits.New(&faults, kind, n, per, size)
	faults.Check("core." + caller)
	return Limit{spec}
}

// Algorithm names the limit's algorithm as [ParseLimit] reads it, such as "token-bucket".
func (l Limit) Algorithm() string { return l.spec.Kind.String() }

func (l Limit) holdsSlots() bool { return l.spec.Kind == algo.InFlight }

// ParseLimit reads a limit as people type it:
//
//	100/min                        a token bucket with a burst of 100
//	100 per minute, burst 10
//	5/15m sliding-log              or sliding-window
//	1000/hour fixed-window         or sliding-counter, or strict-window
//	10/s leaky-bucket queue 50
//	10/s leaky-meter capacity 50
//	10000/month                    a calendar month in UTC
//	10000/month from day 15 America/New_York
//	500/day calendar Europe/Berlin
//	10 in-flight
//	unlimited
//	blocked
//
// Letter case and spacing do not matter, except in a zone's name, and _ or a space
// may stand for -. The units are ms, s, min, hour, day and week, short, long or
// plural; m is minutes. Text longer than 200 bytes is refused.
func ParseLimit(text string) (Limit, error) {
	spec, err := limits.Parse(text)
	return Limit{spec}, err
}

// String returns the limit as [ParseLimit] reads it, or "" for the zero Limit.
func (l Limit) String() string { return limits.Format(l.spec) }

// Set parses text into l, which makes a *Limit a flag.Value.
func (l *Limit) Set(text string) error {
	parsed, err := ParseLimit(text)
	if err == nil {
		*l = parsed
	}
	return err
}

// MarshalText returns [Limit.String].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is [ParseLimit], except that empty text is the zero Limit.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*l = Limit{}
		return nil
	}
	return l.Set(string(text))
}
