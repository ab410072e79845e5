package headers

import (
	"encoding/json"
	"net/http"
	"time"
)

// ProblemJSON is the media type of the bodies in this package (RFC 9457).
const ProblemJSON = "application/problem+json"

const quotaExceeded = "https://iana.org/assignments/http-problem-types#quota-exceeded"

// Denial is why a request gets a 429. It holds nothing that the client sent.
type Denial struct {
	// Policies names the rules that denied the request.
	Policies []string
	// RetryAfter is the wait in the Retry-After field, in whole seconds. It is
	// zero if the request costs more than a rule could ever admit.
	RetryAfter time.Duration
}

// NewDenial returns a Denial with the wait rounded up as Retry-After rounds it.
func NewDenial(policies []string, wait time.Duration) Denial {
	const longest = int64(1<<63-1) / int64(time.Second)
	return Denial{policies, time.Duration(min(seconds(wait), longest)) * time.Second}
}

// Problem returns the default body of a 429, of type [ProblemJSON].
func (d Denial) Problem() []byte {
	detail := "Too many requests. Wait for the number of seconds in Retry-After, then try again."
	if d.RetryAfter == 0 {
		detail = "This request costs more than the limit ever admits at once, so retrying will not help."
	}
	return problem{quotaExceeded, "Quota Exceeded", http.StatusTooManyRequests, detail, d.Policies}.render()
}

// Problem returns the body of any other refusal, of type [ProblemJSON].
func Problem(status int, detail string) []byte {
	return problem{"about:blank", http.StatusText(status), status, detail, nil}.render()
}

type problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Policies []string `json:"violated-policies,omitempty"`
}

func (p problem) render() []byte {
	body, _ := json.Marshal(p) // strings and an int cannot fail
	return body
}
