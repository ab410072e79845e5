package keys

import "strings"

// Join defines the key of all its parts together. A request that lacks any has none.
func Join[S any](parts ...*Def[S]) *Def[S] {
	joined := combine(" + ", parts)
	joined.Crowd = AllClients
	for _, part := range parts {
		joined.Crowd = min(joined.Crowd, part.Crowd)
	}
	joined.Typed = func(c Client) [][]byte {
		found := [][]byte{nil}
		for _, part := range parts {
			found = Pairs(found, part.Typed(c))
		}
		return found
	}
	joined.Read = func(src S, b *Buffer) error {
		start := len(b.Bytes)
		for _, part := range parts {
			before := len(b.Bytes)
			if err := part.Read(src, b); err != nil || len(b.Bytes) == before {
				b.Bytes = b.Bytes[:start]
				return err
			}
		}
		return nil
	}
	return joined
}

// FirstOf defines the first of its choices that a request has.
func FirstOf[S any](choices ...*Def[S]) *Def[S] {
	first := combine(" or ", choices)
	for _, choice := range choices {
		first.Crowd = max(first.Crowd, choice.Crowd)
	}
	first.Typed = func(c Client) (found [][]byte) {
		for _, choice := range choices {
			found = append(found, choice.Typed(c)...)
		}
		return found
	}
	first.Read = func(src S, b *Buffer) error {
		start := len(b.Bytes)
		for _, choice := range choices {
			if err := choice.Read(src, b); err != nil || len(b.Bytes) > start {
				return err
			}
		}
		return nil
	}
	return first
}

func combine[S any](conjunction string, members []*Def[S]) *Def[S] {
	compound := new(Def[S])
	var names []string
	for _, member := range members {
		if compound.IP == nil {
			compound.IP = member.IP
		}
		names = append(names, member.Name)
	}
	compound.Name = strings.Join(names, conjunction)
	return compound
}
