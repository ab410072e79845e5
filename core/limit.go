package core

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/problems"
)

// Limit is an algorithm with its numbers: a small value that can be compared
// with ==. The zero Limit is not a valid limit.
//
// Counts are from 1 to 10⁹, or to 10¹² in a bucket, and spans from 1 ms to 92 days; calendar
// limits such as [Daily] count further. Given anything else, a constructor returns a wrong limit, which
// [Limit.Validate] explains. Declaring one to a guard or a limiter panics. At run
// time, an n of zero is [Blocked], and any other wrong limit is an error.
type Limit struct {
	// spec is zero in a wrong limit, or Blocked if its n is zero.
	spec algo.Spec
	// fault says what is wrong. It is text, so that equal mistakes compare equal.
	fault string
}

// TokenBucket admits a cost when the bucket holds it. The bucket starts full,
// holds burst, and refills evenly at n per per. It is the default for APIs.
func TokenBucket(n int, per time.Duration, burst int) Limit {
	return newLimit("TokenBucket", algo.TokenBucket, n, per, burst)
}

// LeakyMeter admits a cost when it fits under capacity. The level starts empty
// and drains at n per per. Its decisions are those of a [TokenBucket].
func LeakyMeter(n int, per time.Duration, capacity int) Limit {
	return newLimit("LeakyMeter", algo.LeakyMeter, n, per, capacity)
}

// LeakyBucket starts each unit per/n after the one before, with at most queue
// units waiting. [Limiter.Wait] and the middleware delay callers, in order;
// [Limiter.Allow] admits only what can start now. It suits a downstream that
// cannot take bursts.
func LeakyBucket(n int, per time.Duration, queue int) Limit {
	return newLimit("LeakyBucket", algo.LeakyBucket, n, per, queue)
}

// FixedWindow admits n in each window, aligned to the Unix epoch. Up to 2n can
// pass across the edge between two windows.
func FixedWindow(n int, window time.Duration) Limit {
	return newLimit("FixedWindow", algo.FixedWindow, n, window, 0)
}

// WindowFromFirstUse is a [FixedWindow] that starts at a key's first admitted request,
// as Redis's INCR with EXPIRE does. So keys do not all start afresh at once.
func WindowFromFirstUse(n int, window time.Duration) Limit {
	return newLimit("WindowFromFirstUse", algo.FirstUseWindow, n, window, 0)
}

// SlidingLog admits at most n in any window, exactly. It remembers when each
// was admitted, so it suits small limits.
func SlidingLog(n int, window time.Duration) Limit {
	return newLimit("SlidingLog", algo.SlidingLog, n, window, 0)
}

// SlidingCounter estimates a sliding window from two fixed ones. It admits a
// cost when previous × (window − elapsed) / window + current + cost ≤ n. At
// worst, 2n − 1 pass in one true window. It suits quotas at scale.
func SlidingCounter(n int, window time.Duration) Limit {
	return newLimit("SlidingCounter", algo.SlidingCounter, n, window, 0)
}

// StrictWindow is a [SlidingLog] with times rounded up to a 32nd of the window.
// It never admits more than n in any window, keeps at most 33 live entries for
// a key, and leaves about 3% unused at saturation. It suits billing.
func StrictWindow(n int, window time.Duration) Limit {
	return newLimit("StrictWindow", algo.StrictWindow, n, window, 0)
}

// Daily admits n from one midnight in loc to the next, by the store's clock. n is
// at most 10¹⁵ − 1, and a nil loc is UTC. loc must not be [time.Local], and must
// be what [time.LoadLocation] gives for its name.
//
// A key keeps its usage when n changes. Another zone from a rule's Plan or LimitFor, or from
// [Limiter.For] or [Limiter.SetLimit], applies once the key's running period has ended.
func Daily(n int, loc *time.Location) Limit {
	var faults problems.List
	spec := limits.Calendar(&faults, n, 0, loc)
	return checked("Daily", n, spec, faults)
}

// Weekly admits n from midnight on a day of each week. n and loc are as in [Daily].
// It needs [WithStore], or else [WithMemoryStore].
func Weekly(n int, day time.Weekday, loc *time.Location) Limit {
	var faults problems.List
	spec := limits.Calendar(&faults, n, limits.CheckWeekday(&faults, day), loc)
	return checked("Weekly", n, spec, faults)
}

// Monthly admits n from midnight on a day of each month, from 1 to 31. A month that
// lacks the day uses its last. n and loc are as in [Daily]. It needs [WithStore],
// or else [WithMemoryStore].
//
// A change of day applies as a change of zone does, so the first new period may be short.
func Monthly(n, day int, loc *time.Location) Limit {
	var faults problems.List
	spec := limits.Calendar(&faults, n, limits.CheckDay(&faults, day), loc)
	return checked("Monthly", n, spec, faults)
}

// InFlight admits a cost while at most n units are held at once. A request holds
// its own until its response ends, and a [Reservation] until it is settled. It
// does not queue, and its denials guess that a second will be enough.
func InFlight(n int) Limit {
	var faults problems.List
	spec := limits.InFlight(&faults, n, 0)
	return checked("InFlight", n, spec, faults)
}

// InFlightQueue is [InFlight], but up to queue requests or reservations for each key wait for
// slots on each instance, in order. A waiter holds no other rule's charge or slot. With a
// queue of zero it is InFlight.
func InFlightQueue(n, queue int) Limit {
	var faults problems.List
	spec := limits.InFlight(&faults, n, queue)
	return checked("InFlightQueue", n, spec, faults)
}

// Unlimited admits everything.
func Unlimited() Limit { return Limit{spec: algo.Spec{Kind: algo.Unlimited}} }

// Blocked admits nothing, not even a cost of zero. A guard answers 429 without
// Retry-After. A limiter's Allow, AllowN and Reserve deny with no RetryAfter, and
// its Wait returns [ErrCostTooHigh].
func Blocked() Limit { return Limit{spec: algo.Spec{Kind: algo.Blocked}} }

// FromRate is the [TokenBucket] with the numbers of a golang.org/x/time/rate
// limiter. rate.Inf admits everything, whatever the burst. A rate of zero is an n of zero.
func FromRate(r rate.Limit, burst int) Limit {
	if r >= rate.Inf {
		return Unlimited()
	}
	var faults problems.List
	n, per := limits.Fraction(&faults, float64(r))
	spec := limits.New(&faults, algo.TokenBucket, n, per, burst)
	if r == 0 {
		n = 0
	}
	return checked("FromRate", n, spec, faults)
}

func newLimit(caller string, kind algo.Kind, n int, per time.Duration, size int) Limit {
	var faults problems.List
	spec := limits.New(&faults, kind, n, per, size)
	return checked(caller, n, spec, faults)
}

// checked returns the limit that a constructor made, or a wrong one if it found faults.
func checked(caller string, n int, spec algo.Spec, faults problems.List) Limit {
	if len(faults) == 0 {
		return Limit{spec: spec}
	}
	wrong := Limit{fault: "core." + caller + ": " + strings.Join(faults, "; ")}
	if n == 0 {
		wrong.spec.Kind = algo.Blocked
	}
	return wrong
}

// Validate says why the limit's numbers are wrong, or returns nil. An n of zero is wrong.
// The zero Limit has no numbers, and stands for a limit that is not set, so it passes.
func (l Limit) Validate() error {
	if l.fault == "" {
		return nil
	}
	return errors.New("weir: " + l.fault)
}

// given reads a limit that arrives at run time. The zero Limit gives the zero Spec,
// an n of zero gives Blocked, and any other wrong limit an error.
func (l Limit) given() (algo.Spec, error) {
	if l.spec.Kind == 0 {
		return algo.Spec{}, l.Validate()
	}
	return l.spec, nil
}

// checkDeclared notes what is wrong with a limit that is given at start-up.
func (s *settings) checkDeclared(faults *problems.List, what string, limit Limit) {
	if limit.fault != "" {
		faults.Addf("%s is wrong: %s", what, limit.fault)
	}
	s.checkKept(faults, what, limit)
}

// Algorithm names the limit's algorithm as [ParseLimit] reads it, such as "token-bucket".
func (l Limit) Algorithm() string { return l.spec.Kind.String() }

func (l Limit) holdsSlots() bool { return l.spec.Kind == algo.InFlight }

// ParseLimit reads a limit as people type it:
//
//	100/min                        a token bucket with a burst of 100
//	100 per minute, burst 10
//	5/15m sliding-log              or sliding-window
//	1000/hour fixed-window         or window-from-first-use, sliding-counter, or strict-window
//	10/s leaky-bucket queue 50
//	10/s leaky-meter capacity 50
//	10000/month                    a calendar month in UTC
//	10000/month from day 15 America/New_York
//	500/week calendar              from Monday, in UTC
//	500/week from sunday Europe/Berlin
//	500/day calendar Europe/Berlin
//	500/day burst 500              a token bucket
//	10 in-flight
//	10 in-flight queue 50
//	unlimited
//	blocked                        or any limit with an n of zero, such as 0/min
//
// Letter case and spacing do not matter, except in a zone's name, and _ or a space
// may stand for -. The units are ms, s, min, hour, day and week, short, long or
// plural; m is minutes. Text longer than 200 bytes is refused. So is a bare 500/day
// or 500/week, which could be a calendar limit or a bucket.
func ParseLimit(text string) (Limit, error) {
	spec, err := limits.ParseUser(text)
	return Limit{spec: spec}, err
}

// String returns the limit as [ParseLimit] reads it, or "" for the zero Limit.
// For a wrong limit it returns what is wrong, which does not parse.
func (l Limit) String() string {
	if l.fault != "" {
		return l.fault
	}
	return limits.FormatUser(l.spec)
}

// Set parses text into l, which makes a *Limit a flag.Value.
func (l *Limit) Set(text string) error {
	parsed, err := ParseLimit(text)
	if err == nil {
		*l = parsed
	}
	return err
}

// MarshalText returns [Limit.String]. It fails on a wrong limit.
func (l Limit) MarshalText() ([]byte, error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	return []byte(l.String()), nil
}

// UnmarshalText is [ParseLimit], except that empty text is the zero Limit.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*l = Limit{}
		return nil
	}
	return l.Set(string(text))
}

// Scan reads a column of text, as [Limit.UnmarshalText] does. NULL is the zero Limit too.
func (l *Limit) Scan(column any) error {
	switch text := column.(type) {
	case nil:
		return l.UnmarshalText(nil)
	case string:
		return l.UnmarshalText([]byte(text))
	case []byte:
		return l.UnmarshalText(text)
	default:
		return fmt.Errorf("weir: a limit's column must hold text, such as 100/min, not %T", column)
	}
}

// Value writes the limit to a column as text, and the zero Limit as NULL. It fails on a wrong limit.
func (l Limit) Value() (driver.Value, error) {
	if l.spec.Kind == 0 || l.fault != "" {
		return nil, l.Validate()
	}
	return l.String(), nil
}
