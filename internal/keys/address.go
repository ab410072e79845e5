package keys

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"
)

// MaxAddress is longer than any address with brackets, a zone and a port.
const MaxAddress = 96

// ParseAddress reads an address, with or without brackets and a port, and
// returns the zero Addr for anything else. It allocates nothing for IPv4.
//
// Without brackets, the end of an IPv6 address is a port only if it cannot be
// part of the address. Where there is always a port, use [parseAddressAndPort].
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
		addr, _ := netip.ParseAddr(host)
		return Plain(addr)
	}
	if addr, err := netip.ParseAddr(s); err == nil {
		return Plain(addr)
	}
	return beforePort(s)
}

// parseAddressAndPort is [ParseAddress] for text that should end in a port, so
// that "2001:db8::1:443" is 2001:db8::1.
func parseAddressAndPort(s string) netip.Addr {
	if len(s) <= MaxAddress {
		if addr := beforePort(s); addr.IsValid() {
			return addr
		}
	}
	return ParseAddress(s)
}

// beforePort reads an address that is followed by a port, with no brackets.
func beforePort(s string) netip.Addr {
	colon := strings.LastIndexByte(s, ':')
	if colon < 0 {
		return netip.Addr{}
	}
	if _, err := strconv.ParseUint(s[colon+1:], 10, 16); err != nil {
		return netip.Addr{}
	}
	addr, _ := netip.ParseAddr(s[:colon])
	return Plain(addr)
}

// Plain drops what makes one address look like two: IPv4 mapping and zones.
func Plain(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return addr
	}
	return plain6(addr)
}

// plain6 is apart so that Plain can be inlined.
func plain6(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// cutIPv4 reads a dotted quad from the start of s in one pass. With
// netip.ParseAddrPort, a request took 11% longer on net/http and 30% longer on echo.
func cutIPv4(s string) (addr netip.Addr, rest string, ok bool) {
	var bits uint32
	i := 0
	for field := range 4 {
		if field > 0 {
			if i == len(s) || s[i] != '.' {
				return addr, "", false
			}
			i++
		}
		n, ok := digitAt(s, i)
		if !ok {
			return addr, "", false
		}
		// After a leading zero, a further digit is left to fail as what follows the field.
		if tens, ok := digitAt(s, i+1); ok && n > 0 {
			n, i = n*10+tens, i+1
			if ones, ok := digitAt(s, i+1); ok {
				n, i = n*10+ones, i+1
			}
		}
		i++
		if n > 255 {
			return addr, "", false
		}
		bits = bits<<8 | n
	}
	var quad [4]byte
	binary.BigEndian.PutUint32(quad[:], bits)
	return netip.AddrFrom4(quad), s[i:], true
}

func digitAt(s string, i int) (digit uint32, ok bool) {
	if uint(i) >= uint(len(s)) {
		return 0, false
	}
	digit = uint32(s[i] - '0')
	return digit, digit <= 9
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
