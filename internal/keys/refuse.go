package keys

import "github.com/weir-go/weir/internal/rfc9457"

// RequestError says that a key cannot be read safely from a request. The client
// caused that, so it is told the Detail.
type RequestError struct {
	Status int
	Detail string
}

// Refuse returns a [RequestError].
func Refuse(status int, detail string) error { return &RequestError{status, detail} }

func (e *RequestError) Error() string { return string(rfc9457.Plain(e.Status, e.Detail)) }
