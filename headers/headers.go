// Package headers is what a client is told: the rate-limit header fields in
// each of their forms, Retry-After, and the problem+json body of a refusal.
//
// Most programs need only the [Form] constants, for core.WithHeaders, and
// [Denial], for core.WithDenialBody. A [Format] writes the same fields for a
// handler that uses a core.Limiter directly.
package headers

import (
	"errors"
	"fmt"
	"time"
)

// Form is one dialect of rate-limit fields.
type Form uint8

// The drafts are those of draft-ietf-httpapi-ratelimit-headers.
const (
	// Draft11, the default, is drafts 8 to 11, which deployed clients parse:
	//
	//	RateLimit: "login";r=0;t=12
	//	RateLimit-Policy: "login";q=5;w=60
	Draft11 Form = iota + 1
	// Draft12 renames r to a and t to w. Together with Draft11, one item carries both.
	Draft12
	// Draft7 is
	//
	//	RateLimit: limit=5, remaining=0, reset=12
	//	RateLimit-Policy: 5;w=60
	Draft7
	// Draft6 is RateLimit-Limit, -Remaining and -Reset, with Draft7's policy.
	Draft6
	// GitHub is X-RateLimit-Limit, -Remaining, -Used, -Resource, and -Reset in
	// seconds since the Unix epoch.
	GitHub
	// XRateLimit is X-RateLimit-Limit, -Remaining, and -Reset in seconds from now.
	XRateLimit
)

var formNames = [...]string{
	Draft11: "Draft11", Draft12: "Draft12", Draft7: "Draft7", Draft6: "Draft6", GitHub: "GitHub", XRateLimit: "XRateLimit",
}

// String returns the constant's name.
func (f Form) String() string {
	if !f.known() {
		return fmt.Sprintf("Form(%d)", uint8(f))
	}
	return formNames[f]
}

func (f Form) known() bool { return f >= Draft11 && int(f) < len(formNames) }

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

// Response is the header of a response that has not been sent.
type Response interface {
	// Get returns a field's value, or "". The name is in canonical spelling.
	Get(name string) string
	// Set replaces fields, and removes those whose value is "". It may keep
	// values, but not names.
	Set(names, values []string)
}

// formSet is the forms chosen, one bit each.
type formSet uint8

func (s formSet) has(f Form) bool { return s&(1<<f) != 0 }
func (s formSet) named() bool     { return s.has(Draft11) || s.has(Draft12) }
func (s formSet) numbered() bool  { return s.has(Draft7) || s.has(Draft6) }
func (s formSet) prefixed() bool  { return s.has(GitHub) || s.has(XRateLimit) }

func combine(forms []Form) (formSet, error) {
	var set formSet
	var errs []error
	for _, f := range forms {
		if !f.known() {
			errs = append(errs, fmt.Errorf("%v is not a header form", f))
			continue
		}
		set |= 1 << f
	}
	if set.named() && set.numbered() {
		errs = append(errs, errors.New("the header forms Draft11 and Draft12 clash with Draft6 and Draft7 over RateLimit-Policy"))
	}
	if set.has(GitHub) && set.has(XRateLimit) {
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
