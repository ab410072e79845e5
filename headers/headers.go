// Package headers is what a client is told: the forms of the rate-limit fields,
// for core.WithHeaders, and the body of a 429, for core.WithDenialBody.
package headers

import (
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
	// XRateLimit is X-RateLimit-Limit, -Remaining, and -Reset in seconds from now,
	// which is the drafts' t.
	XRateLimit
	// EveryRule goes beside Draft11 or Draft12. RateLimit then lists every rule that
	// counted the request, in order, and not only the one nearest exhaustion. A Global
	// rule that has room is left out beside the client's own:
	//
	//	RateLimit: "requests";r=59;t=1, "tokens";r=9200;t=84
	EveryRule
)

var formNames = [...]string{
	Draft11: "Draft11", Draft12: "Draft12", Draft7: "Draft7", Draft6: "Draft6", GitHub: "GitHub", XRateLimit: "XRateLimit",
	EveryRule: "EveryRule",
}

// String returns the constant's name.
func (f Form) String() string {
	if f < Draft11 || f > EveryRule {
		return fmt.Sprintf("Form(%d)", uint8(f))
	}
	return formNames[f]
}

// Denial is why a request gets a 429. It holds nothing that the client sent.
type Denial struct {
	// Policies names the rules that denied the request.
	Policies []string
	// RetryAfter is the wait in the Retry-After field, in whole seconds. It is
	// zero if the request costs more than a rule could ever admit.
	RetryAfter time.Duration
}

// Response is the header of a response that has not been sent. It must stay usable
// until then. Only the authors of adapters need it.
type Response interface {
	// Get returns a field's value, or "". The name is in canonical spelling.
	Get(name string) string
	// Set replaces fields, and removes those whose value is "". It may keep
	// values, but not names.
	Set(names, values []string)
	// Add adds a line to a field, as Set-Cookie needs. It may be called from the handler.
	Add(name, value string)
}
