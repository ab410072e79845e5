// Package keys is what core and keyfunc both need to build a key: its
// definition, its encoding and how it may be shown.
package keys

import (
	"net/netip"
	"slices"
)

// Crowd ranks how many clients share a key.
const (
	OneClient = iota
	SomeClients
	AllClients
)

// Def defines a key over requests of type S, which is always core.Source.
type Def[S any] struct {
	// Name describes the key to an operator.
	Name  string
	Crowd int
	// Read appends the request's key to b, or nothing if it has none.
	Read func(src S, b *Buffer) error
	// Typed returns the keys that a person means by what they typed, if any.
	Typed func(Client) [][]byte
	// IP is the first IP key within this one, if there is any.
	IP *Def[S]
	// Address is set on an IP key, and finds the client's whole address.
	Address func(src S) netip.Addr
}

// Handle makes a Def opaque outside the module.
type Handle[S any] struct{ def *Def[S] }

// Wrap hides a definition.
func Wrap[S any](def *Def[S]) Handle[S] { return Handle[S]{def} }

// Unwrap returns the definition, or nil for the zero Handle.
func Unwrap[S any](h Handle[S]) *Def[S] { return h.def }

// Buffer is the scratch space in which one request's keys are built.
type Buffer struct {
	Bytes []byte
	// AsSpelt asks for accounts as the client spelt them, not normalised.
	AsSpelt bool
	// Warn logs a fault in the set-up. The caller keeps it infrequent.
	Warn func(msg string, peer netip.Addr)

	readings []reading
	looks    uint64
}

type reading struct {
	source, value string
	err           error
}

// Once calls read only if the request's source has not been read yet.
func (b *Buffer) Once(source string, read func() (string, error)) (string, error) {
	for _, r := range b.readings {
		if r.source == source {
			return r.value, r.err
		}
	}
	value, err := read()
	b.readings = append(b.readings, reading{source, value, err})
	return value, err
}

// Clear readies the buffer for another request.
func (b *Buffer) Clear() {
	b.Bytes = b.Bytes[:0]
	if len(b.readings) > 0 {
		b.readings = slices.Delete(b.readings, 0, len(b.readings))
	}
}
