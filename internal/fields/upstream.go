package fields

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Pause is how long an upstream's response asks its client to send nothing. Retry-After
// comes first, as the drafts require, and then the longest of the quotas that are used up.
func Pause(status int, h http.Header) (pause time.Duration) {
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == http.StatusForbidden {
		if wait, ok := readWait(h, retryAfter); ok {
			return max(wait, 0)
		}
	}
	if o := readRateLimit(strings.Join(h[rateLimit], ",")); o.present && o.remaining == 0 {
		pause = fromSeconds(float64(max(o.reset, 0)))
	}
	for _, form := range [...]struct{ left, reset string }{{draftLeft, draftReset}, {xLeft, xReset}} {
		if left, ok := readDecimal(h.Get(form.left)); ok && left == 0 {
			wait, _ := readWait(h, form.reset)
			pause = max(pause, wait)
		}
	}
	return pause
}

// readWait reads a field that holds a span or an instant. A reset that would be more
// than 31 years away is a Unix time, in seconds or in milliseconds.
func readWait(h http.Header, name string) (_ time.Duration, ok bool) {
	value := strings.TrimSpace(h.Get(name))
	switch n, ok := readDecimal(value); {
	case ok && (name == retryAfter || n < 1e9):
		return fromSeconds(n), true
	case ok && n < 1e12:
		return until(h, time.Unix(0, 0).Add(fromSeconds(n))), true
	case ok:
		return until(h, time.Unix(0, 0).Add(fromSeconds(n/1000))), true
	}
	then, err := http.ParseTime(value)
	if err != nil {
		then, err = time.Parse(time.RFC3339, value)
	}
	if err != nil {
		return 0, false
	}
	return until(h, then), true
}

// until goes by the upstream's own clock, if the response shows that.
func until(h http.Header, then time.Time) time.Duration {
	if now, err := http.ParseTime(h.Get("Date")); err == nil {
		return then.Sub(now)
	}
	return time.Until(then)
}

// readDecimal takes digits and a point, and none of ParseFloat's signs, exponents or words.
func readDecimal(value string) (_ float64, ok bool) {
	value = strings.TrimSpace(value)
	if value == "" || strings.Trim(value, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(value, 64)
	return n, err == nil
}

// fromSeconds saturates at 285 years.
func fromSeconds(n float64) time.Duration {
	return time.Duration(min(n, 9e9) * float64(time.Second)).Round(time.Millisecond)
}
