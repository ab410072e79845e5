package fast

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"syscall"
	"time"
	"weak"

	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/finish"
)

// Fiber is what finishing a request needs from one version of fiber.
type Fiber struct {
	Ctx *fasthttp.RequestCtx
	// Server and Context, which is the one that the handler is given, are set only if the answer needs Finish.
	Server  *fasthttp.Server
	Context context.Context
	// Handler tells whether middleware has left the handler running. It is nil before v3.
	Handler interface{ IsAbandoned() bool }
	// Code returns the status that an error carries, or else 500.
	Code func(error) int
}

// timeoutResponse returns what timeout middleware sends for a handler that it has given up on,
// or nil. That handler may still be writing, so nothing else of the request may then be touched.
func (f *Fiber) timeoutResponse() *fasthttp.Response {
	if f.Handler == nil || !f.Handler.IsAbandoned() {
		return nil
	}
	return f.Ctx.LastTimeoutErrorResponse()
}

// timedOut reports whether a timeout around the guard has made a failure of the request.
func (f *Fiber) timedOut(err error) bool {
	if !finish.TimedOut(f.Context) {
		return false
	}
	return err != nil && f.Code(err) >= fasthttp.StatusInternalServerError || f.Handler != nil && finish.Soon(f.Handler.IsAbandoned)
}

// finish ends a request whose handler has returned, or leaves that until fasthttp has sent the response.
func (f *Fiber) finish(answer core.Answer, err error, panicked bool) {
	if f.timedOut(err) {
		answer.Finish(fasthttp.StatusServiceUnavailable, 0, panicked)
		return
	}
	if sent := f.timeoutResponse(); sent != nil {
		answer.Finish(sent.StatusCode(), 0, panicked)
		return
	}
	response := &f.Ctx.Response
	end := ending{answer: answer, status: response.StatusCode(), panicked: panicked}
	if response.IsBodyStream() {
		end.bytes = int64(max(response.Header.ContentLength(), -1))
	} else {
		end.bytes = int64(len(response.Body()))
	}
	failed := err != nil || panicked
	if failed {
		end.status = f.Code(err)
	}
	outlasts := response.IsBodyStream() || f.Ctx.Hijacked()
	served := f.Ctx.ConnRequestNum() > 0 // under fiber's adaptor there is no server to call a closer
	if !served || !outlasts && (!failed || !answer.Settles()) {
		end.finish()
		return
	}
	if !outlasts {
		answer.Release()
	}
	later := &closer{ending: end}
	if failed {
		later.response = response
	}
	if f.Ctx.Hijacked() && f.Server.KeepHijackedConns {
		later.stillOpen = watchConn(f.Ctx.Conn())
	}
	later.dropped = runtime.AddCleanup(later, func(end ending) { finish.Detached(end.finish) }, end)
	f.Ctx.SetUserValue(later, later)
}

type ending struct {
	answer   core.Answer
	status   int
	bytes    int64
	panicked bool
}

func (e ending) finish() { e.answer.Finish(e.status, e.bytes, e.panicked) }

// closer is a user value, which fasthttp closes when it is done with a request.
type closer struct {
	ending
	// response has the final status, if the error handler was still to run.
	response *fasthttp.Response
	// stillOpen is set if the connection may outlast its hijack handler.
	stillOpen func() bool
	// dropped is for a request that fasthttp forgets, as it does when a hijack fails.
	dropped runtime.Cleanup
}

func (c *closer) Close() error {
	c.dropped.Stop()
	end, stillOpen := c.ending, c.stillOpen
	if c.response != nil {
		end.status = c.response.StatusCode()
	}
	if stillOpen == nil {
		finish.Contained(end.finish) // fasthttp would not recover from a panic
		return nil
	}
	finish.Detached(func() {
		for pause := time.Millisecond; stillOpen(); pause = min(2*pause, time.Second) {
			time.Sleep(pause)
		}
		end.finish()
	})
	return nil
}

// watchConn returns a function that reports whether a socket is still open, or nil if it
// cannot tell. fasthttp gives middleware no way to wrap a hijacked connection.
func watchConn(conn net.Conn) func() bool {
	switch conn := conn.(type) {
	case *tls.Conn:
		return watchConn(conn.NetConn())
	case *net.TCPConn:
		return watchSocket(conn)
	case *net.UnixConn:
		return watchSocket(conn)
	default:
		return nil
	}
}

// watchSocket holds the socket weakly, so that one that is dropped counts as closed.
func watchSocket[S any, P interface {
	*S
	syscall.Conn
}](socket P) func() bool {
	held := weak.Make((*S)(socket))
	return func() bool {
		socket := held.Value()
		if socket == nil {
			return false
		}
		raw, err := P(socket).SyscallConn()
		return err == nil && raw.Control(func(uintptr) {}) == nil
	}
}
