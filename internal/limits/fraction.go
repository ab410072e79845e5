package limits

import (
	"math"
	"time"

	"github.com/weir-go/weir/internal/problems"
)

// rateTolerance is the relative error that a few float operations can leave in a rate.
const rateTolerance = 1e-15

// Fraction finds the count and span that a rate most likely came from.
func Fraction(faults *problems.List, perSecond float64) (n int, per time.Duration) {
	if inRange := perSecond*maxSpan.Seconds() >= 1-rateTolerance && perSecond*minSpan.Seconds() <= maxCount; !inRange {
		faults.Addf("rate must be from one per 92 days to 10^12 per second, or rate.Inf, not %v", perSecond)
		return 1, time.Second
	}
	whole := func(x float64) bool { return math.Abs(x-math.Round(x)) <= x*rateTolerance }
	for _, per := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		if n := perSecond * per.Seconds(); whole(n) && n <= maxCount {
			return int(math.Round(n)), per
		}
	}
	count := math.Ceil(perSecond * minSpan.Seconds()) // exact for rate.Every
	if !whole(count / perSecond * 1e9) {
		count = max(min(math.Floor(perSecond*maxSpan.Seconds()), maxCount), 1)
	}
	return int(count), min(max(time.Duration(math.Round(count/perSecond*1e9)), minSpan), maxSpan)
}
