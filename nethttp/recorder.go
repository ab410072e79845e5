package nethttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// recorder notes what a handler writes, for a rule's Settle.
// With felixge/httpsnoop, a settling request took a third longer, and 13 allocations for 4.
type recorder struct {
	http.ResponseWriter
	// status is zero until one is written.
	status int
	bytes  int64
}

// writer is a Flusher or a Hijacker only if the real one is, since handlers choose a protocol by that.
func (r *recorder) writer() http.ResponseWriter {
	_, flushes := r.ResponseWriter.(http.Flusher)
	_, hijacks := r.ResponseWriter.(http.Hijacker)
	switch {
	case flushes && hijacks:
		return flushHijacker{r}
	case flushes:
		return flusher{r}
	case hijacks:
		return hijacker{r}
	default:
		return r
	}
}

type (
	flusher       struct{ *recorder }
	hijacker      struct{ *recorder }
	flushHijacker struct{ *recorder }
)

func (f flusher) Flush()                                             { _ = f.FlushError() }
func (f flushHijacker) Flush()                                       { _ = f.FlushError() }
func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error)      { return h.hijack() }
func (f flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return f.hijack() }

func (r *recorder) hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

// Unwrap lets an http.ResponseController reach the real writer.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// note keeps the first status that is final.
func (r *recorder) note(status int) {
	if r.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.status = status
	}
}

func (r *recorder) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status)
	r.note(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	r.note(http.StatusOK)
	n, err := r.ResponseWriter.Write(p)
	r.bytes += int64(n)
	return n, err
}

// ReadFrom lets the real writer use sendfile.
func (r *recorder) ReadFrom(src io.Reader) (int64, error) {
	to, ok := r.ResponseWriter.(io.ReaderFrom)
	if !ok {
		return io.Copy(struct{ io.Writer }{r}, src)
	}
	n, err := to.ReadFrom(src)
	r.bytes += n
	if n > 0 {
		r.note(http.StatusOK)
	}
	return n, err
}

func (r *recorder) FlushError() error {
	err := http.NewResponseController(r.ResponseWriter).Flush()
	if err == nil {
		r.note(http.StatusOK)
	}
	return err
}

func (r *recorder) Push(target string, opts *http.PushOptions) error {
	if p, ok := r.ResponseWriter.(http.Pusher); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but gin's Stream panics without it.
func (r *recorder) CloseNotify() <-chan bool {
	if n, ok := r.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}
