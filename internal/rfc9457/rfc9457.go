// Package rfc9457 writes bodies of type application/problem+json.
package rfc9457

import (
	"encoding/json"
	"net/http"
)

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

// Plain returns the body of a problem that its status describes.
func Plain(status int, detail string) []byte {
	return Problem{"about:blank", http.StatusText(status), status, detail, nil}.JSON()
}
