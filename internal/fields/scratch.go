package fields

import (
	"strings"

	"github.com/weir-go/weir/headers"
)

// maxFields is every erasure, every quota field and a refusal's three.
const maxFields = 2*len(quotaFields) + 3

// Scratch is where fields are built. Using one for many responses, one at a time,
// spares most allocations. The zero Scratch is ready.
type Scratch struct {
	names [maxFields]string
	count int
	line  [192]byte
	// Responses keep their values, so these are cut from blocks and never reused.
	values []string
	text   strings.Builder
}

func (s *Scratch) start() *Scratch {
	if s.count = 0; len(s.values) < maxFields {
		s.values = make([]string, 255)
	}
	return s
}

func (s *Scratch) add(name, value string) {
	s.names[s.count], s.values[s.count] = name, value
	s.count++
}

func (s *Scratch) keep(b []byte) string {
	if s.text.Cap()-s.text.Len() < len(b) {
		size := min(2*s.text.Cap(), 2048)
		s.text.Reset()
		s.text.Grow(max(size, len(b)))
	}
	s.text.Write(b)
	return s.text.String()[s.text.Len()-len(b):]
}

func (s *Scratch) writeTo(r headers.Response) {
	values := s.values[:s.count:s.count]
	s.values = s.values[s.count:]
	r.Set(s.names[:s.count], values)
}
