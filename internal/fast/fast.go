// Package fast is what the adapters for fiber v2 and v3 have in common: reading
// a fasthttp request, serving it, and writing its response.
package fast

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"unsafe"

	"github.com/valyala/fasthttp"
)

// ErrRouteUnknown is the RouteError of a guard that is not on a route.
var ErrRouteUnknown = errors.New("keyfunc.Route: under Use or Group, fiber knows only the prefix; put the middleware on each route")

// Source is all of core.Source but Context, Route and Value. It lends out
// fasthttp's buffers, which are reused after the request.
type Source struct {
	Ctx    *fasthttp.RequestCtx
	Server *fasthttp.Server
}

// borrow shows a buffer as a string until the request ends, as fiber itself
// does. Copying would add an allocation for each header that is read.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Borrowed is true.
func (Source) Borrowed() bool { return true }

// Method returns the HTTP method.
func (s Source) Method() string { return borrow(s.Ctx.Method()) }

// Host returns the host that the client asked for.
func (s Source) Host() string { return borrow(s.Ctx.Host()) }

// RawQuery returns the URL's encoded query.
func (s Source) RawQuery() string { return borrow(s.Ctx.URI().QueryString()) }

// Path returns the URL's path, decoded as net/http decodes it.
func (s Source) Path() string {
	raw := borrow(s.Ctx.URI().PathOriginal())
	if path, err := url.PathUnescape(raw); err == nil {
		return path
	}
	return raw
}

// Peer returns the other end of the connection, or the zero Addr on a Unix socket.
func (s Source) Peer() (addr netip.Addr) {
	if tcp, ok := s.Ctx.RemoteAddr().(*net.TCPAddr); ok {
		addr, _ = netip.AddrFromSlice(tcp.IP)
	}
	return addr
}
