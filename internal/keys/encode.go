package keys

import (
	"crypto/sha256"
	"net/netip"
)

// A key is a sequence of parts, each of them
//
//	kind, len(name), name, len(value), value
//
// with one byte for the kind and for each length, so that keys from different
// sources never collide. Redis key names hold a digest of this encoding: it is
// a stored format and must not change.

// Kind is where a part of a key came from.
type Kind byte

// The kinds of part.
const (
	Address Kind = 'i'
	APIKey  Kind = 'k'
	Bearer  Kind = 'b'
	User    Kind = 'u'
	Route   Kind = 'r'
	Global  Kind = 'g'
	Func    Kind = 'f'
	Secret  Kind = 's'
	Account Kind = 'a'
	Device  Kind = 'd'
	// Threshold ends the key under which a store remembers that one was told.
	Threshold Kind = 't'
)

const (
	// MaxName is the longest name of a source.
	MaxName = 255
	// A longer value than maxValue becomes its beginning and its digest, one
	// byte more in all, so that no short value can imitate it.
	maxValue = 128

	// DefaultIPv6Bits is the smallest network that an IPv6 customer is given.
	DefaultIPv6Bits = 64
)

// AppendPart appends a value from a named source.
func AppendPart(dst []byte, kind Kind, name, value string) []byte {
	dst = append(append(dst, byte(kind), byte(len(name))), name...)
	if len(value) <= maxValue {
		return append(append(dst, byte(len(value))), value...)
	}
	digest := digestOf(value)
	dst = append(append(dst, maxValue+1), value[:maxValue+1-len(digest)]...)
	return append(dst, digest[:]...)
}

// part is one part of a key.
type part struct {
	kind        Kind
	name, value []byte
}

func cutPart(key []byte) (p part, rest []byte) {
	p.kind, p.name = Kind(key[0]), key[2:][:key[1]]
	key = key[2+len(p.name):]
	p.value = key[1:][:key[0]]
	return p, key[1+len(p.value):]
}

// IsSingle reports whether a key has one part.
func IsSingle(key []byte) bool {
	_, rest := cutPart(key)
	return len(rest) == 0
}

// digestOf hashes in pieces, so that a long value is never copied whole.
func digestOf(value string) (sum [sha256.Size]byte) {
	h := sha256.New()
	var piece [512]byte
	for len(value) > 0 {
		n := copy(piece[:], value)
		h.Write(piece[:n])
		value = value[n:]
	}
	h.Sum(sum[:0])
	return sum
}

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// AppendAddress appends an IPv4 address, the network of an IPv6 one, or an
// empty value for a peer that has no address.
func AppendAddress(dst []byte, addr netip.Addr, ipv6Bits int) []byte {
	if addr.Is4() {
		b := addr.As4()
		return append(dst, byte(Address), 0, 4, b[0], b[1], b[2], b[3])
	}
	dst = append(dst, byte(Address), 0)
	switch b := addr.As16(); {
	case !addr.IsValid():
		return append(dst, 0)
	case nat64.Contains(addr): // masking would merge every NAT64 client
		return append(dst, 4, b[12], b[13], b[14], b[15])
	default:
		b = netip.PrefixFrom(addr, ipv6Bits).Masked().Addr().As16()
		return append(append(append(dst, 17), b[:]...), byte(ipv6Bits))
	}
}
