package keyfunc

import (
	"net/netip"
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
)

const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
)

// hopList reads a forwarding header from right to left, across its lines. It
// never looks at what lies beyond the last hop taken, which the client wrote.
type hopList struct {
	src    core.Source
	header string
	line   string // what is unread of the current line
	open   bool   // the current line has another hop
	before int    // the lines before the current one
}

func newHopList(src core.Source, header string) hopList {
	line, lines := src.HeaderLine(header, 0)
	if lines > 1 {
		line, _ = src.HeaderLine(header, lines-1)
	}
	return hopList{src: src, header: header, line: line, open: lines > 0, before: max(lines-1, 0)}
}

func (l *hopList) more() bool { return l.open || l.before > 0 }

// pop returns the nearest unread hop, or the zero Addr if it is not an address.
func (l *hopList) pop() netip.Addr {
	if !l.open {
		l.before--
		l.line, _ = l.src.HeaderLine(l.header, l.before)
	}
	var hop string
	if l.header == forwarded {
		l.line, hop, l.open = cutLastUnquoted(l.line, ',')
		return keys.ParseAddress(forNode(hop))
	}
	l.line, hop, l.open = cutLastAddress(l.line)
	if l.header != forwardedFor {
		l.open, l.before = false, 0
	}
	return keys.ParseAddress(strings.TrimSpace(hop))
}

// cutLastAddress cuts at the last comma, and looks no further back than an
// address could reach.
func cutLastAddress(list string) (rest, hop string, more bool) {
	reach := max(len(list)-2*keys.MaxAddress, 0)
	switch comma := strings.LastIndexByte(list[reach:], ','); {
	case comma >= 0:
		return list[:reach+comma], list[reach+comma+1:], true
	case reach > 0:
		return "", "", false
	default:
		return "", list, false
	}
}

// cutLastUnquoted cuts at the last separator outside a quoted string. Read from
// the right, a quote that the client left open cannot swallow a proxy's entry.
func cutLastUnquoted(list string, separator byte) (rest, last string, more bool) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == '"' && (!quoted || i == 0 || list[i-1] != '\\'):
			quoted = !quoted
		case list[i] == separator && !quoted:
			return list[:i], list[i+1:], true
		}
	}
	if quoted {
		return "", "", false
	}
	return "", list, false
}

// forNode returns the "for" parameter of a Forwarded element (RFC 7239 §4), or
// "" unless there is exactly one.
func forNode(element string) string {
	node, found := "", 0
	for more := true; more; {
		var pair string
		element, pair, more = cutLastUnquoted(element, ';')
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(name), "for") {
			node, found = strings.TrimSpace(value), found+1
		}
	}
	if found != 1 {
		return ""
	}
	if len(node) >= 2 && node[0] == '"' && node[len(node)-1] == '"' {
		return node[1 : len(node)-1]
	}
	return node
}
