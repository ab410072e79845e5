package fast

import (
	"bytes"
	"strings"

	"github.com/valyala/fasthttp"
)

// HeaderLine returns line i of a header, and how many lines it has, as net/http would.
func (s Source) HeaderLine(name string, i int) (line string, lines int) {
	h := &s.Ctx.Request.Header
	if name == fasthttp.HeaderContentType {
		// fasthttp keeps only the last of these.
		line, lines = rawLine(h, name, i)
		if lines > 1 {
			return line, lines
		}
	}
	if s.Server.DisableHeaderNamesNormalizing {
		found := lineFinder{name: name, want: i}
		for key, value := range h.All() {
			found.note(key, value)
		}
		line, lines = found.line, found.lines
	} else {
		values := h.PeekAll(name)
		line, lines = "", len(values)
		if i < lines {
			line = borrow(values[i])
		}
	}
	if lines > 1 {
		lines = withoutTrailers(h, name, lines)
	}
	if i >= lines {
		line = ""
	}
	return line, lines
}

// withoutTrailers counts a header's own lines. fasthttp appends a chunked body's
// trailers to them, so a client could write after its proxy's X-Forwarded-For.
func withoutTrailers(h *fasthttp.RequestHeader, name string, lines int) int {
	if _, codings := rawLine(h, fasthttp.HeaderTransferEncoding, 0); codings > 0 {
		if _, sent := rawLine(h, name, 0); sent > 0 {
			return min(lines, sent)
		}
	}
	return lines
}

// rawLine reads the header block as it arrived.
func rawLine(h *fasthttp.RequestHeader, name string, i int) (line string, lines int) {
	found := lineFinder{name: name, want: i}
	for raw := range bytes.Lines(h.RawHeaders()) {
		key, value, _ := bytes.Cut(raw, []byte(":"))
		found.note(key, value)
	}
	return found.line, found.lines
}

type lineFinder struct {
	name, line  string
	want, lines int
}

func (f *lineFinder) note(key, value []byte) {
	if strings.EqualFold(borrow(key), f.name) {
		f.lines++
		if f.lines == f.want+1 {
			f.line = string(bytes.TrimSpace(value))
		}
	}
}
