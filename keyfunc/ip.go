package keyfunc

import (
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

// IP is the client's address: an IPv4 address, or the /64 around an IPv6 one.
//
// By default it is the peer of the connection, and no header is believed.
// Behind a proxy, say whom to trust with [TrustProxies], [TrustHops] or
// [TrustUnixSocket], or all clients will share the proxy's allowance. Weir logs
// a warning when that seems to be happening.
func IP(opts ...IPOption) core.Key {
	var faults problems.List
	r := &resolver{ipv6Bits: keys.DefaultIPv6Bits, warning: rate.Sometimes{Interval: warningInterval}}
	for i, opt := range opts {
		if opt.apply == nil {
			faults.Addf("option %d is the zero IPOption", i+1)
			continue
		}
		opt.apply(r, &faults)
	}
	if r.header == "" {
		r.header = forwardedFor
	} else if len(r.proxies) == 0 && r.hops == 0 && !r.unixSocket && len(faults) == 0 {
		faults.Addf("FromHeader needs TrustProxies, TrustHops or TrustUnixSocket, or any client could choose its address")
	}
	faults.Check("keyfunc.IP")

	d := &def{Name: "ip", Read: r.read, Address: r.address}
	d.IP = d
	return wrap(d)
}

// IPOption configures [IP].
type IPOption struct {
	apply func(*resolver, *problems.List)
}

// TrustProxies believes the forwarding header when the peer is in one of
// ranges, which are CIDR ranges or single addresses; one argument may list
// several with commas. The client is the nearest hop outside them.
func TrustProxies(ranges ...string) IPOption {
	return IPOption{func(r *resolver, faults *problems.List) {
		r.proxies = append(r.proxies, parseRanges(faults, "TrustProxies", ranges)...)
	}}
}

// TrustHops says that exactly n proxies stand in front of the server, so that
// the client is the nth entry from the right. Alone, it believes any peer: use
// it only where the server cannot be reached directly, or add [TrustProxies] to
// say who the peer must be.
func TrustHops(n int) IPOption {
	return IPOption{func(r *resolver, faults *problems.List) {
		if n < 1 {
			faults.Addf("TrustHops must be at least 1, not %d", n)
		}
		r.hops = n
	}}
}

// TrustUnixSocket believes the forwarding header of a peer on a Unix socket.
func TrustUnixSocket() IPOption {
	return IPOption{func(r *resolver, _ *problems.List) { r.unixSocket = true }}
}

// FromHeader names the header that trusted proxies write, in place of
// X-Forwarded-For. "Forwarded" is read as RFC 7239 defines it. Any other, such
// as "CF-Connecting-IP", holds one address, and the proxy must overwrite it.
func FromHeader(name string) IPOption {
	return IPOption{func(r *resolver, faults *problems.List) {
		if r.header != "" {
			faults.Addf("FromHeader is given twice; a client could write whichever header the proxy does not")
		}
		r.header = checkHeader(faults, name)
	}}
}

// IPv6Prefix is the length of the IPv6 network that counts as one client, 64 by
// default. Some customers hold a /56 or a /48.
func IPv6Prefix(bits int) IPOption {
	return IPOption{func(r *resolver, faults *problems.List) {
		if bits < 1 || bits > 128 {
			faults.Addf("IPv6Prefix must be from 1 to 128, not %d", bits)
		}
		r.ipv6Bits = bits
	}}
}

const (
	// One stray request is not yet a misconfigured proxy.
	warningThreshold = 10
	warningInterval  = 10 * time.Minute
)

// resolver finds the client's address.
type resolver struct {
	proxies    ranges
	hops       int
	unixSocket bool
	header     string
	ipv6Bits   int

	sightings atomic.Uint64
	warning   rate.Sometimes
}

func (r *resolver) read(src core.Source, b *keys.Buffer) error {
	addr := keys.Plain(src.Peer())
	if r.trusts(addr) {
		addr, _ = r.walk(src, addr)
	} else if isInternal(addr) {
		r.noticeProxy(src, addr, b)
	}
	b.Bytes = keys.AppendAddress(b.Bytes, addr, r.ipv6Bits)
	return nil
}

// address is the client's whole address, or the zero Addr if a trusted proxy
// did not say: the proxy's own must not earn a stranger an exemption.
func (r *resolver) address(src core.Source) netip.Addr {
	peer := keys.Plain(src.Peer())
	if !r.trusts(peer) {
		return peer
	}
	addr, complete := r.walk(src, peer)
	if !complete {
		return netip.Addr{}
	}
	return addr
}

func (r *resolver) trusts(peer netip.Addr) bool {
	switch {
	case r.hops > 0 && len(r.proxies) == 0 && !r.unixSocket:
		return true
	case !peer.IsValid():
		return r.unixSocket
	default:
		return r.proxies.contain(peer)
	}
}

// walk goes from the nearest hop to the first that is not trusted. It stops
// short at one that is not an address, and returns the last trusted hop.
func (r *resolver) walk(src core.Source, peer netip.Addr) (addr netip.Addr, complete bool) {
	addr = peer
	list := newHopList(src, r.header)
	for walked := 1; list.more(); walked++ {
		hop := list.pop()
		if !hop.IsValid() {
			return addr, false
		}
		addr = hop
		if walked == r.hops || r.hops == 0 && !r.proxies.contain(hop) {
			break
		}
	}
	return addr, true
}

var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func isInternal(addr netip.Addr) bool {
	return !addr.IsValid() || addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast() || sharedSpace.Contains(addr)
}

// noticeProxy warns when an untrusted peer keeps acting like a proxy.
func (r *resolver) noticeProxy(src core.Source, peer netip.Addr, b *keys.Buffer) {
	has := func(header string) bool {
		_, lines := src.HeaderLine(header, 0)
		return lines > 0
	}
	forwarding := has(forwardedFor) || has(forwarded) || has("X-Real-Ip") || r.header != forwardedFor && has(r.header)
	if forwarding && r.sightings.Add(1)%warningThreshold == 0 {
		r.warning.Do(func() {
			b.Warn("forwarding headers keep arriving from a private peer that is not trusted, "+
				"so every client behind it shares one allowance; see keyfunc.TrustProxies", peer)
		})
	}
}
