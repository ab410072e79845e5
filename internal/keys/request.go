package keys

import (
	"iter"

	"github.com/weir-go/weir/headers"
)

// Refusal is the error of a request whose key cannot be read safely. The fault
// is the client's, so it is told the cause.
type Refusal struct {
	Status int
	Body   []byte
	detail string
}

// Refuse returns a [Refusal].
func Refuse(status int, detail string) error {
	return &Refusal{status, headers.Problem(status, detail), detail}
}

func (r *Refusal) Error() string { return r.detail }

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
