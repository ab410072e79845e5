package keys

import (
	"iter"

	"github.com/weir-go/weir/internal/rfc9457"
)

// Refusal is a response in place of the handler's. As an error, it says that a
// key cannot be read safely; the fault is the client's, so it is told the cause.
type Refusal struct {
	Status int
	Body   []byte
}

// NewRefusal has a body of type problem+json.
func NewRefusal(status int, detail string) *Refusal {
	return &Refusal{status, rfc9457.Plain(status, detail)}
}

// Refuse is [NewRefusal] as an error.
func Refuse(status int, detail string) error { return NewRefusal(status, detail) }

func (r *Refusal) Error() string { return string(r.Body) }

// Header is the part of core.Source that reads header lines.
type Header interface {
	HeaderLine(name string, i int) (line string, lines int)
}

// Lines yields each line of a header.
func Lines(h Header, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; ; i++ {
			if line, lines := h.HeaderLine(name, i); i >= lines || !yield(line) || i+1 == lines {
				return
			}
		}
	}
}
