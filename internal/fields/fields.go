// Package fields writes the header fields of a response, in each of the forms
// that package headers names.
package fields

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir-go/weir/headers"
)

// Field names, in net/http's canonical spelling so that Header.Get finds them.
const (
	rateLimit    = "Ratelimit"
	policyField  = "Ratelimit-Policy"
	draftLimit   = "Ratelimit-Limit"
	draftLeft    = "Ratelimit-Remaining"
	draftReset   = "Ratelimit-Reset"
	xLimit       = "X-Ratelimit-Limit"
	xLeft        = "X-Ratelimit-Remaining"
	xReset       = "X-Ratelimit-Reset"
	xUsed        = "X-Ratelimit-Used"
	xResource    = "X-Ratelimit-Resource"
	retryAfter   = "Retry-After"
	cacheControl = "Cache-Control"
	contentType  = "Content-Type"
)

var quotaFields = [...]string{rateLimit, policyField, draftLimit, draftLeft, draftReset, xLimit, xLeft, xReset, xUsed, xResource}

// formSet is the forms chosen, one bit each.
type formSet uint8

func (s formSet) has(f headers.Form) bool { return s&(1<<f) != 0 }
func (s formSet) named() bool             { return s.has(headers.Draft11) || s.has(headers.Draft12) }
func (s formSet) numbered() bool          { return s.has(headers.Draft7) || s.has(headers.Draft6) }
func (s formSet) prefixed() bool          { return s.has(headers.GitHub) || s.has(headers.XRateLimit) }

func combine(forms []headers.Form) (formSet, error) {
	var set formSet
	var errs []error
	for _, f := range forms {
		if f < headers.Draft11 || f > headers.XRateLimit {
			errs = append(errs, fmt.Errorf("%v is not a header form", f))
			continue
		}
		set |= 1 << f
	}
	if set.named() && set.numbered() {
		errs = append(errs, errors.New("the header forms Draft11 and Draft12 clash with Draft6 and Draft7 over RateLimit-Policy"))
	}
	if set.has(headers.GitHub) && set.has(headers.XRateLimit) {
		errs = append(errs, errors.New("the header forms GitHub and XRateLimit clash over X-RateLimit-Reset"))
	}
	return set, errors.Join(errs...)
}

// seconds rounds up, so that a client that waits as told is never early.
func seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}

// NewDenial rounds the wait up as Retry-After rounds it.
func NewDenial(policies []string, wait time.Duration) headers.Denial {
	const longest = int64(1<<63-1) / int64(time.Second)
	return headers.Denial{Policies: policies, RetryAfter: time.Duration(min(seconds(wait), longest)) * time.Second}
}
