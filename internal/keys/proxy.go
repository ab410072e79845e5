package keys

import (
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/throttle"
)

// remoteAddr is a Source that parses its peer from text, which can fail.
type remoteAddr interface{ RemoteAddr() string }

// OnUnixSocket reports why a request's peer has no IP address: it is on a Unix
// socket or the like, or else its RemoteAddr cannot be read.
func OnUnixSocket(src request.Source) bool {
	parsed, ok := src.(remoteAddr)
	if !ok {
		return true
	}
	// The listener knows best: a socket's RemoteAddr is empty on some systems, and middleware can rewrite it.
	switch src.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr, *net.UDPAddr:
		return false
	case nil:
		return strings.HasPrefix(parsed.RemoteAddr(), "@") || strings.HasPrefix(parsed.RemoteAddr(), "/")
	default:
		return true
	}
}

// PeerAttr describes a request's peer in a log.
func PeerAttr(src request.Source, peer netip.Addr) slog.Attr {
	switch {
	case peer.IsValid():
		return slog.String("peer", peer.String())
	case OnUnixSocket(src):
		return slog.String("peer", "a Unix socket")
	default:
		return slog.String("peer", "unreadable")
	}
}

var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// ActsAsProxy reports whether a private peer sent a forwarding header: one of
// the usual ones, or extra unless that is "".
func ActsAsProxy(h request.Header, peer netip.Addr, extra string) bool {
	if peer.IsValid() && !peer.IsPrivate() && !peer.IsLoopback() && !peer.IsLinkLocalUnicast() && !sharedSpace.Contains(peer) {
		return false
	}
	return isForwarded(h, extra)
}

func isForwarded(h request.Header, extra string) bool {
	has := func(header string) bool {
		_, lines := h.HeaderLine(header, 0)
		return lines > 0
	}
	return has("X-Forwarded-For") || has("Forwarded") || has("X-Real-Ip") || extra != "" && has(extra)
}

// Sampled picks the requests to check for a proxy: all at first, and then a
// sample, which a proxy's traffic is sure to be in.
func (b *Buffer) Sampled() bool {
	b.requests++
	return b.requests < 1000 || b.requests%61 == 0
}

// ProxyCheck warns, once in a while, of set-ups in which many clients share one address.
type ProxyCheck struct {
	header string
	seen   atomic.Uint64

	untrusted, unreadableHeader, unreadablePeer throttle.Throttle
}

// NewProxyCheck returns the check for a key that reads header, which may be "".
func NewProxyCheck(header string) *ProxyCheck {
	c := &ProxyCheck{header: header}
	const interval = 10 * time.Minute
	c.untrusted.Interval, c.unreadableHeader.Interval, c.unreadablePeer.Interval = interval, interval, interval
	return c
}

// Untrusted checks a request whose peer is not trusted. One stray forwarding header is not yet a fault.
func (c *ProxyCheck) Untrusted(src request.Source, peer netip.Addr, b *Buffer) {
	if !c.warnOfPeer(src, peer, b) && ActsAsProxy(src, peer, c.header) && c.seen.Add(1)%10 == 0 {
		c.untrusted.Do(func() {
			b.Warn("forwarding headers keep arriving from a private peer that is not trusted, "+
				"so every client behind it shares one allowance; see keyfunc.TrustProxies", PeerAttr(src, peer))
		})
	}
}

// Trusted checks a request whose trusted peer named no client. One with no
// forwarding header at all is the proxy's own, such as a health check.
func (c *ProxyCheck) Trusted(src request.Source, peer netip.Addr, b *Buffer) {
	if !isForwarded(src, c.header) {
		c.warnOfPeer(src, peer, b)
		return
	}
	c.unreadableHeader.Do(func() {
		var last string
		for line := range request.Lines(src, c.header) {
			last = line
		}
		b.Warn("a trusted proxy's header is missing, unreadable or has too few hops, so such requests share one allowance; see keyfunc.IP",
			slog.String("header", c.header), slog.String("value", tail(last)), PeerAttr(src, peer))
	})
}

func (c *ProxyCheck) warnOfPeer(src request.Source, peer netip.Addr, b *Buffer) (unreadable bool) {
	if peer.IsValid() || OnUnixSocket(src) {
		return false
	}
	c.unreadablePeer.Do(func() {
		b.Warn("a request's RemoteAddr is unreadable, so such requests share one allowance; set it to the peer's IP address",
			slog.String("remote_addr", tail(src.(remoteAddr).RemoteAddr())))
	})
	return true
}

// tail copies the end of a client's text for a log, which may outlive the request's buffers.
func tail(text string) string { return strings.Clone(text[max(len(text)-MaxAddress, 0):]) }

// Peer defines the key of the connection's other end, whatever any header says.
func Peer() *Def {
	check := NewProxyCheck("")
	return &Def{Name: "ip", Find: FindIP(DefaultIPv6Bits), Read: func(src request.Source, b *Buffer) error {
		peer := Plain(src.Peer())
		if b.Sampled() {
			check.Untrusted(src, peer, b)
		}
		b.Bytes = AppendAddress(b.Bytes, peer, DefaultIPv6Bits)
		return nil
	}}
}
