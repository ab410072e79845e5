package fields

import (
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/arena"
)

// maxFields is every erasure, every quota field and a stopped request's three.
const maxFields = 2*len(quotaFields) + 3

// Scratch is where fields are built. Using one for many responses, one at a time,
// spares most allocations. The zero Scratch is ready.
type Scratch struct {
	names [maxFields]string
	count int
	line  [192]byte
	// Responses keep their values, so these are cut from blocks and never reused.
	values []string
	text   arena.Strings

	// joined is the RateLimit-Policy field of policies, which seldom change.
	policies  []*Policy
	described *Policy
	joined    string
}

func (s *Scratch) start() *Scratch {
	s.count = 0
	if len(s.values) < maxFields {
		s.values = make([]string, 255)
	}
	return s
}

func (s *Scratch) add(name, value string) {
	s.names[s.count], s.values[s.count] = name, value
	s.count++
}

func (s *Scratch) writeTo(r headers.Response) {
	values := s.values[:s.count:s.count]
	s.values = s.values[s.count:]
	r.Set(s.names[:s.count], values)
}
