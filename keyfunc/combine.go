package keyfunc

import (
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

// Join gives each combination of its parts an allowance. A request that lacks
// any part has no key.
func Join(parts ...core.Key) core.Key {
	joined, defs := combine("keyfunc.Join", " + ", parts)
	joined.Crowd = keys.AllClients
	for _, part := range defs {
		joined.Crowd = min(joined.Crowd, part.Crowd)
	}
	joined.Read = func(src core.Source, b *keys.Buffer) error {
		start := len(b.Bytes)
		for _, part := range defs {
			before := len(b.Bytes)
			if err := part.Read(src, b); err != nil || len(b.Bytes) == before {
				b.Bytes = b.Bytes[:start]
				return err
			}
		}
		return nil
	}
	return wrap(joined)
}

// FirstOf is the first of its choices that the request has.
func FirstOf(choices ...core.Key) core.Key {
	first, defs := combine("keyfunc.FirstOf", " or ", choices)
	for _, choice := range defs {
		first.Crowd = max(first.Crowd, choice.Crowd)
	}
	first.Read = func(src core.Source, b *keys.Buffer) error {
		start := len(b.Bytes)
		for _, choice := range defs {
			if err := choice.Read(src, b); err != nil || len(b.Bytes) > start {
				return err
			}
		}
		return nil
	}
	return wrap(first)
}

// combine checks the members of a compound key, and starts its definition.
func combine(caller, conjunction string, members []core.Key) (*def, []*def) {
	var faults problems.List
	if len(members) == 0 {
		faults.Addf("there are no keys")
	}
	compound := new(def)
	var defs []*def
	var names []string
	for i, member := range members {
		d := unwrap(member)
		if d == nil {
			faults.Addf("key %d is the zero Key", i+1)
			continue
		}
		if compound.IP == nil {
			compound.IP = d.IP
		}
		defs, names = append(defs, d), append(names, d.Name)
	}
	faults.Check(caller)
	compound.Name = strings.Join(names, conjunction)
	return compound, defs
}
