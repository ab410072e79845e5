package fast

import (
	"unsafe"

	"github.com/valyala/fasthttp"
)

// Response shows a response's header as a headers.Response.
type Response struct{ Header *fasthttp.ResponseHeader }

// ResponseOf returns the response to a request.
func ResponseOf(ctx *fasthttp.RequestCtx) Response { return Response{&ctx.Response.Header} }

// Get returns the first value of a field. Peek would normalise the name again.
func (r Response) Get(name string) string {
	for key, value := range r.Header.All() {
		if string(key) == name && len(value) > 0 {
			return borrow(value)
		}
	}
	return ""
}

// Add adds a line to a field.
func (r Response) Add(name, value string) { r.Header.Add(name, value) }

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

// Copy replaces one field, and keeps neither argument.
func (r Response) Copy(name string, value []byte) { r.Header.SetCanonical(readOnly(name), value) }

func readOnly(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
