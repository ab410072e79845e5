package ginlimit

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/finish"
)

func serveAndFinish(c *gin.Context, answer core.Answer) {
	w, panicked := &writer{ResponseWriter: c.Writer, response: finish.Watch(answer, c.Writer, c.Request)}, true
	c.Writer = w
	defer func() {
		status := w.Status()
		if !w.Written() && answer.Settles() && (panicked || len(c.Errors) > 0) {
			if panicked {
				status = http.StatusInternalServerError
			}
			w.sent = w.response.Postpone(status, panicked) // outer middleware answers through w
			return
		}
		if c.Writer == w {
			c.Writer = w.ResponseWriter
		}
		if !w.Written() && status == http.StatusOK {
			status = 0 // that is only gin's default
		}
		w.response.Finish(status, int64(max(w.Size(), 0)), panicked)
	}()
	serve(c, answer)
	panicked = false
}

// writer sees a hijack, and the status that outer middleware gives to an error or a panic.
type writer struct {
	gin.ResponseWriter
	response finish.Response
	// sent is nil unless that status is awaited.
	sent func(status int)
}

func (w *writer) note(status int) {
	if sent := w.sent; sent != nil && status > 0 { // gin ignores any other
		w.sent = nil
		sent(status)
	}
}

func (w *writer) WriteHeader(status int) {
	w.note(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) WriteHeaderNow() {
	w.note(w.Status())
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(p []byte) (int, error) {
	w.note(w.Status())
	return w.response.Wrote(w.ResponseWriter.Write(p))
}

func (w *writer) WriteString(s string) (int, error) {
	w.note(w.Status())
	return w.response.Wrote(w.ResponseWriter.WriteString(s))
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.response.Hijack() }

// Unwrap lets an http.ResponseController reach the real writer.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
