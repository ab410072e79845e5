// Package fast is what the adapters for fiber v2 and v3 have in common: reading
// a fasthttp request and writing its response. The v3 adapter is a module of its
// own, so the names here are as frozen as public ones.
package fast

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/nethttp"
)

// Borrow shows a buffer as a string until the request ends, as fiber itself
// does. Copying would add an allocation for each header that is read.
func Borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Peer returns the other end of the connection, or the zero Addr on a Unix socket.
func Peer(ctx *fasthttp.RequestCtx) netip.Addr {
	if tcp, ok := ctx.RemoteAddr().(*net.TCPAddr); ok {
		addr, _ := netip.AddrFromSlice(tcp.IP)
		return addr
	}
	return netip.Addr{}
}

// Path returns the URL's path, decoded as net/http decodes it.
func Path(ctx *fasthttp.RequestCtx) string {
	raw := Borrow(ctx.URI().PathOriginal())
	if path, err := url.PathUnescape(raw); err == nil {
		return path
	}
	return raw
}

// PeekBody is core.Source's.
func PeekBody(ctx *fasthttp.RequestCtx, limit int) ([]byte, error) {
	req := &ctx.Request
	if req.IsBodyStream() {
		return peekStream(ctx, limit)
	}
	if req.Header.ContentLength() <= limit {
		if body := req.Body(); len(body) <= limit {
			return body, nil
		}
	}
	return nil, &http.MaxBytesError{Limit: int64(limit)}
}

func peekStream(ctx *fasthttp.RequestCtx, limit int) ([]byte, error) {
	length := ctx.Request.Header.ContentLength()
	body, err := nethttp.Source{Request: &http.Request{
		Body: io.NopCloser(ctx.RequestBodyStream()), ContentLength: int64(length),
	}}.PeekBody(limit)
	if err != nil {
		ctx.SetConnectionClose() // or fasthttp would read the rest of the body as a request
		return nil, err
	}
	ctx.Request.SetBodyStream(bytes.NewReader(body), len(body))
	return body, nil
}

// ParsedForm returns a multipart form's fields. fasthttp usually parses them
// before any middleware, and Body then only writes them out again.
func ParsedForm(ctx *fasthttp.RequestCtx) url.Values {
	if unread, ok := ctx.RequestBodyStream().(*bytes.Reader); ok && unread.Len() > 0 {
		return nil // parsing would consume the stream that peekStream left
	}
	form, err := ctx.MultipartForm()
	if err != nil {
		return nil
	}
	return form.Value
}

// Response shows a response's header as a [headers.Response].
type Response struct{ Header *fasthttp.ResponseHeader }

// Get returns the first value of a field. Peek would normalise the name again.
func (r Response) Get(name string) (first string) {
	r.Header.VisitAll(func(key, value []byte) {
		if first == "" && string(key) == name {
			first = Borrow(value)
		}
	})
	return first
}

// Set replaces fields, without normalising their names again.
func (r Response) Set(names, values []string) {
	for i, name := range names {
		if values[i] == "" {
			r.Header.Del(name)
		} else {
			r.Header.SetCanonical(readOnly(name), readOnly(values[i]))
		}
	}
}

func readOnly(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
