package keys

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/weir-go/weir/internal/request"
)

var errRewrittenPeer = errors.New("the request's RemoteAddr has no port, so middleware such as chi's RealIP has rewritten it from a header " +
	"that a client can forge; remove that middleware or run it after the guard, and give keyfunc.IP the option TrustProxies")

// PeerOf returns the address in a request's RemoteAddr, or the zero Addr if middleware has rewritten that.
func PeerOf(r *http.Request) netip.Addr {
	if addr, rest, ok := cutIPv4(r.RemoteAddr); ok && isPort(rest) {
		return addr
	}
	if rewritten(r.Context(), r.RemoteAddr) {
		return netip.Addr{}
	}
	return ParseAddress(r.RemoteAddr)
}

// rewritten reports whether an http.Server's request has an address without a port, which no
// connection gives. A request from elsewhere, as from a serverless platform's adapter, may have one.
func rewritten(ctx context.Context, remoteAddr string) bool {
	hasPort := strings.Count(remoteAddr, ":") == 1 || strings.Contains(remoteAddr, "]:")
	return !hasPort && ParseAddress(remoteAddr).IsValid() && ctx.Value(http.LocalAddrContextKey) != nil
}

func peerIsRewritten(src request.Source) bool {
	parsed, ok := src.(remoteAddr)
	return ok && rewritten(src.Context(), parsed.RemoteAddr())
}
