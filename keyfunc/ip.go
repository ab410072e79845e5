package keyfunc

import (
	"cmp"
	"net/netip"
	"strings"
	"unicode"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

// widestProxyRange is the length of 240.0.0.0/4, the widest range that private networks use.
const widestProxyRange = 4

// IP is the client's address: an IPv4 address, or the /64 around an IPv6 one.
//
// By default it is the peer of the connection, and no header is believed.
// Behind a proxy, say whom to trust with [TrustProxies], [TrustHops] or
// [TrustUnixSocket], or all clients will share the proxy's allowance. Weir logs
// a warning when that seems to be happening, or when a trusted proxy's header
// cannot be read. A request whose peer has been rewritten, as by chi's RealIP, gets a logged 500.
func IP(opts ...IPOption) core.Key {
	var faults problems.List
	r := &keys.Resolver{IPv6Bits: keys.DefaultIPv6Bits}
	for opt := range problems.Options(&faults, opts) {
		opt.apply(r, &faults)
	}
	if r.Header != "" && len(r.Proxies) == 0 && r.Hops == 0 && !r.UnixSocket && len(faults) == 0 {
		faults.Addf("FromHeader needs TrustProxies, TrustHops or TrustUnixSocket, or any client could choose its address")
	}
	for _, trusted := range r.Proxies {
		if trusted.Bits() < widestProxyRange && r.Hops == 0 {
			faults.Addf("TrustProxies: %v covers much of the internet, so a client could choose its own address; "+
				"list your proxies' ranges, or use TrustHops if the server can be reached only through them", trusted)
		}
	}
	r.Header = cmp.Or(r.Header, keys.ForwardedFor)
	if !keys.ListsHops(r.Header) && r.Hops > 1 {
		faults.Addf("TrustHops(%d) needs a list of hops, but %s holds one address; use TrustHops(1), or leave out FromHeader", r.Hops, r.Header)
	}
	faults.Check("keyfunc.IP")
	return wrap(r.Key())
}

// ClientIP is the whole address that the [IP] key ip finds in a request, for code
// that calls a limiter itself. It is the zero Addr if only a proxy's is known.
// It panics if ip is any other kind of key.
func ClientIP(ip core.Key, r core.Request) netip.Addr {
	d := unwrap(ip)
	if d == nil || d.Address == nil {
		panic("weir: keyfunc.ClientIP: the key must come from keyfunc.IP")
	}
	return d.Address(r.Source())
}

// IPOption configures [IP].
type IPOption struct {
	apply func(*keys.Resolver, *problems.List)
}

// TrustProxies believes the forwarding header when the peer is in one of
// ranges, which are CIDR ranges or single addresses; one argument may list
// several with commas. The client is the nearest hop outside them.
// Without [TrustHops], a range wider than /4, such as 0.0.0.0/0, makes [IP] panic.
func TrustProxies(ranges ...string) IPOption {
	return IPOption{func(r *keys.Resolver, faults *problems.List) {
		r.Proxies = append(r.Proxies, parseRanges(faults, "TrustProxies", ranges)...)
	}}
}

// TrustHops says that exactly n proxies stand in front of the server, so that
// the client is the nth entry from the right. Alone, it believes any peer: use
// it only where the server cannot be reached directly, or add [TrustProxies] to
// say who the peer must be.
func TrustHops(n int) IPOption {
	return IPOption{func(r *keys.Resolver, faults *problems.List) {
		if n < 1 {
			faults.Addf("TrustHops must be at least 1, not %d", n)
		}
		r.Hops = n
	}}
}

// TrustUnixSocket believes the forwarding header of a peer on a Unix socket.
func TrustUnixSocket() IPOption {
	return IPOption{func(r *keys.Resolver, _ *problems.List) { r.UnixSocket = true }}
}

// FromHeader names the header that trusted proxies write, in place of
// X-Forwarded-For. "Forwarded" is read as RFC 7239 defines it. Any other, such
// as "CF-Connecting-IP", holds one address, and the proxy must overwrite it.
// "CloudFront-Viewer-Address" ends in a port, even after IPv6 without brackets.
func FromHeader(name string) IPOption {
	return IPOption{func(r *keys.Resolver, faults *problems.List) {
		if r.Header != "" {
			faults.Addf("FromHeader is given twice; a client could write whichever header the proxy does not; name only the one that your proxy writes")
		}
		r.Header = checkHeader(faults, name)
	}}
}

// IPv6Prefix is the length of the IPv6 network that counts as one client, 64 by
// default. Some customers hold a /56 or a /48.
func IPv6Prefix(bits int) IPOption {
	return IPOption{func(r *keys.Resolver, faults *problems.List) {
		if bits < 1 || bits > 128 {
			faults.Addf("IPv6Prefix must be from 1 to 128, not %d", bits)
		}
		r.IPv6Bits = bits
	}}
}

// parseRanges also splits at commas and spaces, as in an environment variable
// or a provider's published list.
func parseRanges(faults *problems.List, what string, lists []string) (parsed keys.Ranges) {
	texts := strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(texts) == 0 {
		faults.Addf("%s has no ranges; list addresses or CIDR ranges, or check the variable that should hold them", what)
	}
	for _, text := range texts {
		if prefix := parseRange(text); prefix.IsValid() {
			parsed = append(parsed, prefix)
		} else {
			faults.Addf("%s: %q is neither an address nor a CIDR range; write one as 10.0.0.5 or 10.0.0.0/8", what, text)
		}
	}
	return parsed
}

func parseRange(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = keys.Plain(addr)
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	if addr := prefix.Addr(); addr.Is4In6() {
		return netip.PrefixFrom(addr.Unmap(), prefix.Bits()-96)
	}
	return prefix
}
