// Package limits is a limit's numbers as users give them: their range, their
// text, and their recovery from a float.
package limits

import (
	"math"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
)

// The range of a limit's numbers. Decisions are exact over all of it.
const (
	maxCount = 1_000_000_000
	// maxBucketCount lets a bucket count bytes. Decisions report counts in an int, which may have 32 bits.
	maxBucketCount       = min(1_000_000_000_000, math.MaxInt)
	maxCalendarCount int = min(algo.MaxCalendarN, math.MaxInt)
	day                  = 24 * time.Hour
	minSpan              = time.Millisecond
	maxSpan              = 92 * day
)

// sizeNames is what each bucket calls its third number.
var sizeNames = map[algo.Kind]string{algo.TokenBucket: "burst", algo.LeakyMeter: "capacity", algo.LeakyBucket: "queue"}

// maxSizes keeps a queue's capacity, which is one more than its size, in an int.
var maxSizes = [...]int{algo.TokenBucket: maxBucketCount, algo.LeakyMeter: maxBucketCount, algo.LeakyBucket: min(maxBucketCount, math.MaxInt-1)}

// New returns a limit, and notes which of its numbers are out of range.
func New(faults *problems.List, kind algo.Kind, n int, per time.Duration, size int) algo.Spec {
	if kind.IsBucket() {
		checkCount(faults, "n", n, maxBucketCount)
		CheckSpan(faults, "per", per)
		checkCount(faults, sizeNames[kind], size, maxSizes[kind])
	} else {
		checkCount(faults, "n", n, maxCount)
		CheckSpan(faults, "window", per)
	}
	return algo.Spec{Kind: kind, N: int64(n), Per: int64(per), Size: int64(size)}
}

// InFlight returns a limit on units held at once. Its Per is the wait that a denial suggests.
func InFlight(faults *problems.List, n, queue int) algo.Spec {
	if queue < 0 || queue > maxCount {
		faults.Addf("queue must be from 0 to %d, not %d", maxCount, queue)
	}
	checkCount(faults, "n", n, maxCount)
	return algo.Spec{Kind: algo.InFlight, N: int64(n), Per: int64(time.Second), Size: int64(queue)}
}

func checkCount(faults *problems.List, name string, n, most int) {
	if n < 1 || n > most {
		faults.Addf("%s must be from 1 to %d, not %d", name, most, n)
	}
}

// CheckSpan notes a span that is out of range.
func CheckSpan(faults *problems.List, name string, span time.Duration) {
	if span > maxSpan && span%day == 0 {
		faults.Addf("%s must be from 1ms to 92 days, not %d days", name, span/day)
	} else if span < minSpan || span > maxSpan {
		faults.Addf("%s must be from 1ms to 92 days, not %v", name, span)
	}
}

// DefaultMaxWait is the longest that a guard queues a request, unless told otherwise.
const DefaultMaxWait = 30 * time.Second

// rateTolerance is the relative error that a few float operations can leave in a rate.
const rateTolerance = 1e-15

// Fraction finds the count and span that a rate most likely came from. They name a bucket in a
// store, so they must not change: only a whole rate per second has a count above maxCount.
func Fraction(faults *problems.List, perSecond float64) (n int, per time.Duration) {
	if inRange := perSecond*maxSpan.Seconds() >= 1-rateTolerance && perSecond*minSpan.Seconds() <= maxCount; !inRange {
		faults.Addf("rate must be from one per 92 days to 10^12 per second, or rate.Inf, not %v", perSecond)
		return 1, time.Second
	}
	whole := func(x float64) bool { return math.Abs(x-math.Round(x)) <= x*rateTolerance }
	for _, per := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		if n := perSecond * per.Seconds(); whole(n) && (n <= maxCount || per == time.Second && n <= maxBucketCount) {
			return int(math.Round(n)), per
		}
	}
	count := math.Ceil(perSecond * minSpan.Seconds()) // exact for rate.Every
	if !whole(count / perSecond * 1e9) {
		count = max(min(math.Floor(perSecond*maxSpan.Seconds()), maxCount), 1)
	}
	return int(count), min(max(time.Duration(math.Round(count/perSecond*1e9)), minSpan), maxSpan)
}
