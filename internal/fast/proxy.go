package fast

import (
	"bytes"
	"strings"

	"github.com/valyala/fasthttp"
)

// Fiber's proxy middleware empties the response, and reads the backend's into it.
// Its cache can repeat an earlier request's fields. So the quota fields are saved
// before the handler, and put back after either.

// fieldsFinalKey marks a request whose innermost guard has had the last word on its fields.
type fieldsFinalKey struct{}

func isQuotaField(name []byte) bool {
	const stem = "Ratelimit"
	if len(name) > 2 && name[0] == 'X' {
		name = name[2:]
	}
	return len(name) >= len(stem) && string(name[:len(stem)]) == stem
}

func (r Response) hasQuotaField() (found bool) {
	for name := range r.Header.All() {
		found = found || isQuotaField(name)
	}
	return found
}

// appendQuotaFields appends a "name:value" line for each.
func appendQuotaFields(lines []byte, ctx *fasthttp.RequestCtx) []byte {
	for name, value := range ctx.Response.Header.All() {
		if isQuotaField(name) {
			lines = append(append(lines, name...), ':')
			lines = append(append(lines, value...), '\n')
		}
	}
	return lines
}

// fromBackend looks for what fasthttp's client leaves in a response, which is cheaper than
// reading the fields again. A streamed response is a copy, and has only the status line.
func fromBackend(ctx *fasthttp.RequestCtx) bool {
	return ctx.Response.RemoteAddr() != nil || len(ctx.Response.Header.StatusMessage()) > 0
}

// proxied reports whether the response came from a backend, or says that one failed.
func proxied(ctx *fasthttp.RequestCtx) bool {
	status := ctx.Response.StatusCode()
	return fromBackend(ctx) || status == fasthttp.StatusBadGateway || status == fasthttp.StatusGatewayTimeout
}

// replayed reports whether fiber's cache has answered. The field in which it says so can have any name.
func replayed(ctx *fasthttp.RequestCtx) bool {
	for _, value := range ctx.Response.Header.All() {
		if string(value) == "hit" {
			return true
		}
	}
	return false
}

// restoreQuotaFields replaces a backend's or a stored response's fields of the same names.
func restoreQuotaFields(ctx *fasthttp.RequestCtx, lines []byte, stored bool) {
	r := ResponseOf(ctx)
	intact := !stored && !fromBackend(ctx) && r.hasQuotaField()
	if intact || ctx.UserValue(fieldsFinalKey{}) != nil {
		return
	}
	ctx.SetUserValue(fieldsFinalKey{}, true)
	for line := range strings.Lines(string(lines)) {
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		var spellings []string // a proxy's client may leave names as the backend spelt them
		for name := range r.Header.All() {
			if bytes.EqualFold(name, []byte(field)) {
				spellings = append(spellings, string(name))
			}
		}
		for _, name := range spellings {
			r.Header.Del(name)
		}
		r.Copy(field, []byte(value))
	}
}
