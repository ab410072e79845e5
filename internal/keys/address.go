package keys

import (
	"net/netip"
	"strings"
)

// MaxAddress is longer than any address with brackets, a zone and a port.
const MaxAddress = 96

// ParseAddress reads an address, with or without brackets and a port, and
// returns the zero Addr for anything else. It allocates nothing for IPv4.
func ParseAddress(s string) netip.Addr {
	if len(s) > MaxAddress || len(s) < len("::") {
		return netip.Addr{}
	}
	if addr, rest, ok := cutIPv4(s); ok && (rest == "" || isPort(rest)) {
		return addr
	}
	if s[0] == '[' {
		host, rest, closed := strings.Cut(s[1:], "]")
		if !closed || rest != "" && !isPort(rest) {
			return netip.Addr{}
		}
		s = host
	}
	addr, _ := netip.ParseAddr(s)
	return Plain(addr)
}

// Plain drops what makes one address look like two: IPv4 mapping and zones.
func Plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// cutIPv4 reads a dotted quad from the start of s in one pass. This is every
// request's path, and netip.ParseAddrPort takes three.
func cutIPv4(s string) (addr netip.Addr, rest string, ok bool) {
	var quad [4]byte
	i := 0
	for field := range quad {
		if field > 0 {
			if i == len(s) || s[i] != '.' {
				return addr, "", false
			}
			i++
		}
		start, n := i, 0
		for ; i < len(s) && s[i]-'0' <= 9 && n <= 255; i++ {
			n = n*10 + int(s[i]-'0')
		}
		if i == start || n > 255 || s[start] == '0' && i > start+1 {
			return addr, "", false
		}
		quad[field] = byte(n)
	}
	return netip.AddrFrom4(quad), s[i:], true
}

// isPort accepts ":80", and RFC 7239's obfuscated ":_name".
func isPort(s string) bool {
	if len(s) < 2 || s[0] != ':' {
		return false
	}
	for i := 1; i < len(s); i++ {
		if s[i]-'0' > 9 {
			return s[1] == '_'
		}
	}
	return true
}
