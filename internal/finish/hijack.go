package finish

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
)

// Hijack takes over the connection. The response then lasts until the application
// closes that, or until the garbage collector finds that it was dropped.
func (r *Response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffers, err := http.NewResponseController(r.writer).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.hijacked = new(hijack)
	c := &conn{Conn: raw, closed: sync.OnceFunc(r.hijacked.done)}
	c.dropped = runtime.AddCleanup(c, Detached, c.closed)
	return c, buffers, nil
}

// hijack finishes a request once its handler has returned and its connection has been closed.
type hijack struct {
	finish func()
	events atomic.Int32
}

func (h *hijack) done() {
	if h.events.Add(1) == 2 {
		h.finish()
	}
}

type conn struct {
	net.Conn
	closed  func()
	dropped runtime.Cleanup
}

// Close settles on another goroutine, since its caller may hold a lock, and expects no call to a store.
func (c *conn) Close() error {
	c.dropped.Stop()
	defer Detached(c.closed)
	return c.Conn.Close()
}

// NetConn returns the server's own connection, as a tls.Conn's method does.
func (c *conn) NetConn() net.Conn { return c.Conn }

// CloseWrite lets a proxy pass on the end of one direction.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
