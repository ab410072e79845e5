// Package rfc9457 writes bodies of type application/problem+json.
package rfc9457

import (
	"encoding/json"
	"net/http"
)

// MediaType is that of every body here.
const MediaType = "application/problem+json"

// Problem is a body's members.
type Problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Policies []string `json:"violated-policies,omitempty"`
}

// JSON returns the body.
func (p Problem) JSON() []byte {
	body, _ := json.Marshal(p) // strings and an int cannot fail
	return body
}

// StatusClientClosed is what nginx logs for a request whose client has gone.
const StatusClientClosed = 499

// Plain returns the body of a problem that its status describes.
func Plain(status int, detail string) []byte {
	title := http.StatusText(status)
	if status == StatusClientClosed {
		title = "Client Closed Request"
	}
	return Problem{"about:blank", title, status, detail, nil}.JSON()
}

// The details of a 429.
const (
	WaitDetail      = "Too many requests. Wait for the number of seconds in Retry-After, then try again."
	TooCostlyDetail = "This request costs more than the limit ever admits at once, so retrying will not help."
	BlockedDetail   = "Your limit admits no such requests, so retrying will not help."
)

// Quota returns the body of a 429.
func Quota(detail string, policies []string) []byte {
	const kind = "https://iana.org/assignments/http-problem-types#quota-exceeded"
	return Problem{kind, "Quota Exceeded", http.StatusTooManyRequests, detail, policies}.JSON()
}
