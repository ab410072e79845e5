package finish

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/weir-go/weir/core"
)

// Recorder notes what a handler writes, for a rule's Settle.
// With felixge/httpsnoop, a settling request took a third longer, and 13 allocations for 4.
type Recorder struct {
	http.ResponseWriter
	Response Response
	// Status is zero until one is written.
	Status int
	Bytes  int64
}

// Record starts on a response that is written to w.
func Record(answer core.Answer, w http.ResponseWriter, r *http.Request) *Recorder {
	return &Recorder{ResponseWriter: w, Response: Watch(answer, w, r)}
}

// Writer returns the handler's writer, which is the real one if there is nothing to see. It is
// a Flusher or a Hijacker only if the real one can be, since handlers choose a protocol by that.
func (r *Recorder) Writer() http.ResponseWriter {
	_, flushes := r.ResponseWriter.(http.Flusher)
	hijacks := canHijack(r.ResponseWriter)
	switch {
	case !hijacks && !r.Response.answer.Settles():
		return r.ResponseWriter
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
	flusher       struct{ *Recorder }
	hijacker      struct{ *Recorder }
	flushHijacker struct{ *Recorder }
)

func (f flusher) Flush()                                             { _ = f.FlushError() }
func (f flushHijacker) Flush()                                       { _ = f.FlushError() }
func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error)      { return h.Response.Hijack() }
func (f flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return f.Response.Hijack() }

// canHijack looks as far as an http.ResponseController would.
func canHijack(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Hijacker:
		return true
	case unwrapper:
		return canHijack(w.Unwrap())
	default:
		return false
	}
}

// Unwrap lets an http.ResponseController reach the real writer.
func (r *Recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// note keeps the first status that is final.
func (r *Recorder) note(status int) {
	if r.Status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.Status = status
	}
}

// WriteHeader notes the status.
func (r *Recorder) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status)
	r.note(status)
}

func (r *Recorder) Write(p []byte) (int, error) {
	r.note(http.StatusOK)
	n, err := r.ResponseWriter.Write(p)
	r.Bytes += int64(n)
	return r.Response.Wrote(n, err)
}

// ReadFrom lets the real writer use sendfile.
func (r *Recorder) ReadFrom(src io.Reader) (int64, error) {
	to, ok := r.ResponseWriter.(io.ReaderFrom)
	if !ok {
		return io.Copy(struct{ io.Writer }{r}, src)
	}
	n, err := to.ReadFrom(src)
	r.Bytes += n
	if n > 0 {
		r.note(http.StatusOK)
	}
	return n, err
}

// FlushError notes the 200 that a flush sends.
func (r *Recorder) FlushError() error {
	err := http.NewResponseController(r.ResponseWriter).Flush()
	if err == nil {
		r.note(http.StatusOK)
	}
	return err
}

// Push passes on an HTTP/2 push.
func (r *Recorder) Push(target string, opts *http.PushOptions) error {
	if p, ok := r.ResponseWriter.(http.Pusher); ok {
		return p.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but gin's Stream panics without it.
func (r *Recorder) CloseNotify() <-chan bool {
	if n, ok := r.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}
