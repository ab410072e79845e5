package keys

import (
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// ActsAsProxy reports whether a private peer sent a forwarding header: one of
// the usual ones, or extra unless that is "".
func ActsAsProxy(h Header, peer netip.Addr, extra string) bool {
	if peer.IsValid() && !peer.IsPrivate() && !peer.IsLoopback() && !peer.IsLinkLocalUnicast() && !sharedSpace.Contains(peer) {
		return false
	}
	has := func(header string) bool {
		_, lines := h.HeaderLine(header, 0)
		return lines > 0
	}
	return has("X-Forwarded-For") || has("Forwarded") || has("X-Real-Ip") || extra != "" && has(extra)
}

// ProxyWatch warns, once in a while, of a proxy that is not trusted.
type ProxyWatch struct {
	sightings atomic.Uint64
	warning   rate.Sometimes
}

// NewProxyWatch returns a watch that has seen nothing.
func NewProxyWatch() *ProxyWatch {
	return &ProxyWatch{warning: rate.Sometimes{Interval: 10 * time.Minute}}
}

// Sampled picks the requests to look at: all at first, and then a sample, which
// a proxy's traffic is sure to be in.
func (b *Buffer) Sampled() bool {
	b.looks++
	return b.looks < 1000 || b.looks%61 == 0
}

// Look checks an untrusted peer's request, as for [ActsAsProxy]. One stray request
// is not yet a fault.
func (w *ProxyWatch) Look(h Header, peer netip.Addr, extra string, b *Buffer) {
	if ActsAsProxy(h, peer, extra) && w.sightings.Add(1)%10 == 0 {
		w.warning.Do(func() {
			b.Warn("forwarding headers keep arriving from a private peer that is not trusted, "+
				"so every client behind it shares one allowance; see keyfunc.TrustProxies", peer)
		})
	}
}

// Peer defines the key of the connection's other end, whatever any header says.
func Peer[S Header](peerOf func(S) netip.Addr) *Def[S] {
	watch := NewProxyWatch()
	return &Def[S]{Name: "ip", Typed: TypedIP(DefaultIPv6Bits), Read: func(src S, b *Buffer) error {
		peer := Plain(peerOf(src))
		if b.Sampled() {
			watch.Look(src, peer, "", b)
		}
		b.Bytes = AppendAddress(b.Bytes, peer, DefaultIPv6Bits)
		return nil
	}}
}
