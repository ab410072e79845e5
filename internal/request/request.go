// Package request is a framework's request, for the packages that core imports.
package request

import (
	"context"
	"iter"
	"net/netip"
	"net/url"
)

// Source is core.Source, which documents the methods. Both name one type, so the
// compiler keeps them the same, and go doc can show users the methods under core.
type Source = interface {
	Context() context.Context
	Method() string
	Host() string
	Path() string
	RawQuery() string
	Route() string
	Peer() netip.Addr
	HeaderLine(name string, i int) (line string, lines int)
	Value(key any) any
	PeekBody(limit int) ([]byte, error)
	ParsedForm() url.Values
	Borrowed() bool
}

// Lines yields each line of a header.
func Lines(src Source, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; ; i++ {
			if line, lines := src.HeaderLine(name, i); i >= lines || !yield(line) || i+1 == lines {
				return
			}
		}
	}
}
