package keys

import (
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir-go/weir/internal/request"
)

// A resolver warns, once in a while, of set-ups in which many clients share one address.

// remoteAddr is a Source that parses its peer from text, which can fail.
type remoteAddr interface{ RemoteAddr() string }

// onUnixSocket reports why a request's peer has no IP address: it is on a Unix
// socket or the like, or else its RemoteAddr cannot be read.
func onUnixSocket(src request.Source) bool {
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

// peerAttr describes a request's peer in a log.
func peerAttr(src request.Source, peer netip.Addr) slog.Attr {
	switch {
	case peer.IsValid():
		return slog.String("peer", peer.String())
	case onUnixSocket(src):
		return slog.String("peer", "a Unix socket")
	default:
		return slog.String("peer", "unreadable")
	}
}

var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// actsAsProxy reports whether a private peer sent a forwarding header.
func (r *Resolver) actsAsProxy(src request.Source, peer netip.Addr) bool {
	private := !peer.IsValid() || peer.IsPrivate() || peer.IsLoopback() || peer.IsLinkLocalUnicast() || sharedSpace.Contains(peer)
	return private && r.isForwarded(src)
}

// isForwarded looks for the usual forwarding headers, and for the resolver's own.
func (r *Resolver) isForwarded(src request.Source) bool {
	return slices.ContainsFunc([]string{ForwardedFor, forwarded, "X-Real-Ip", r.Header}, func(header string) bool {
		_, lines := src.HeaderLine(header, 0)
		return lines > 0
	})
}

// sampled picks the requests to check for a proxy: all at first, and then a
// sample, which a proxy's traffic is sure to be in.
func (b *Buffer) sampled() bool {
	b.requests++
	return b.requests < 1000 || b.requests%61 == 0
}

// checkUntrusted is for a request whose peer is not trusted. One stray forwarding header is not yet a fault.
func (r *Resolver) checkUntrusted(src request.Source, peer netip.Addr, b *Buffer) {
	if !r.warnOfPeer(src, peer, b) && r.actsAsProxy(src, peer) && r.suspects.Add(1)%10 == 0 {
		r.untrusted.Do(func() {
			b.Warn("forwarding headers keep arriving from a private peer that is not trusted, "+
				"so every client behind it shares one allowance; see keyfunc.TrustProxies", peerAttr(src, peer))
		})
	}
}

// checkTrusted is for a request whose trusted peer named no client. One with no
// forwarding header at all is the proxy's own, such as a health check.
func (r *Resolver) checkTrusted(src request.Source, peer netip.Addr, b *Buffer) {
	if !r.isForwarded(src) {
		r.warnOfPeer(src, peer, b)
		return
	}
	r.unreadableHeader.Do(func() {
		var last string
		for line := range request.Lines(src, r.Header) {
			last = line
		}
		b.Warn("a trusted proxy's header is missing, unreadable or has too few hops, so such requests share one allowance; see keyfunc.IP",
			slog.String("header", r.Header), slog.String("value", tail(last)), peerAttr(src, peer))
	})
}

func (r *Resolver) warnOfPeer(src request.Source, peer netip.Addr, b *Buffer) (unreadable bool) {
	if peer.IsValid() || onUnixSocket(src) {
		return false
	}
	if peerIsRewritten(src) {
		return true // the request fails, and that is logged
	}
	r.unreadablePeer.Do(func() {
		b.Warn("a request's RemoteAddr is unreadable, so such requests share one allowance; set it to the peer's IP address and port",
			slog.String("remote_addr", tail(src.(remoteAddr).RemoteAddr())))
	})
	return true
}

// tail copies the end of a client's text for a log, which may outlive the request's buffers.
func tail(text string) string { return strings.Clone(text[max(len(text)-MaxAddress, 0):]) }
