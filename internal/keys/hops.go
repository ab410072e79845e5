package keys

import (
	"iter"
	"net/netip"
	"strings"

	"github.com/weir-go/weir/internal/request"
)

// The headers with a format of their own, in canonical spelling. Any other holds one address.
const (
	ForwardedFor  = "X-Forwarded-For"           // a list of addresses
	forwarded     = "Forwarded"                 // a list as in RFC 7239
	viewerAddress = "Cloudfront-Viewer-Address" // an address and a port
)

// ListsHops reports whether a header holds a list, to which each proxy adds.
func ListsHops(header string) bool { return header == ForwardedFor || header == forwarded }

// hops yields a forwarding header's addresses from right to left, across its lines,
// and the zero Addr for a hop that is not one. It never looks beyond the last hop
// taken, since the client wrote what lies there.
func hops(src request.Source, header string) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		line, lines := src.HeaderLine(header, 0)
		for i := lines - 1; i >= 0; i-- {
			if lines > 1 {
				line, _ = src.HeaderLine(header, i)
			}
			for more := true; more; {
				var hop string
				line, hop, more = cutLastHop(header, line)
				var addr netip.Addr
				if header == viewerAddress {
					addr = parseAddressAndPort(hop)
				} else {
					addr = ParseAddress(hop)
				}
				if addr.IsUnspecified() { // a proxy's way to say "unknown"
					addr = netip.Addr{}
				}
				if !yield(addr) || !ListsHops(header) {
					return
				}
			}
		}
	}
}

// cutLastHop cuts a line at its last comma. In a list of bare addresses, it looks
// no further back than one could reach.
func cutLastHop(header, list string) (rest, hop string, more bool) {
	if header == forwarded {
		rest, hop, more = cutLastUnquoted(list, ',')
		return rest, forNode(hop), more
	}
	reach := max(len(list)-2*MaxAddress, 0)
	switch comma := strings.LastIndexByte(list[reach:], ','); {
	case comma >= 0:
		return list[:reach+comma], strings.TrimSpace(list[reach+comma+1:]), true
	case reach > 0:
		return "", "", false
	default:
		return "", strings.TrimSpace(list), false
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
