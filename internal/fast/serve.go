package fast

import (
	"bytes"
	"context"

	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
)

// Stop answers a request that a guard has stopped, by calling respond.
func Stop(ctx *fasthttp.RequestCtx, respond func() error) error {
	defer closeIfBodyUnread(ctx)
	ctx.SetUserValue(fieldsFinalKey{}, true)
	return respond()
}

// closeIfBodyUnread keeps fasthttp from reading the rest of a streamed body as the next
// request. A bytes.Reader holds a body that a key has read to its end.
func closeIfBodyUnread(ctx *fasthttp.RequestCtx) {
	if !ctx.Request.IsBodyStream() || ctx.Request.Header.ContentLength() == 0 {
		return
	}
	if _, read := ctx.RequestBodyStream().(*bytes.Reader); !read {
		ctx.SetConnectionClose()
	}
}

// Serve calls next for a request that a guard has admitted. Settling needs the
// final status, so it has handleError answer an error from next, and returns nil.
func Serve(ctx *fasthttp.RequestCtx, answer core.Answer, next func() error, handleError func(error)) (err error) {
	var buffer [384]byte
	saved := appendQuotaFields(buffer[:0], ctx)
	if answer.NeedsFinish() {
		err = serveAndFinish(ctx, answer, next, handleError)
	} else {
		err = next()
	}
	if err != nil || answer.Settles() || proxied(ctx) { // settling has handled any error
		restoreQuotaFields(ctx, saved)
	}
	return err
}

func serveAndFinish(ctx *fasthttp.RequestCtx, answer core.Answer, next func() error, handleError func(error)) error {
	panicked := true
	defer func() { finish(ctx, answer, panicked) }()
	err := next()
	if err != nil && answer.Settles() {
		handleError(err)
		err = nil
	}
	panicked = false
	return err
}

// finish waits for a streamed body or a hijacked connection, which fasthttp serves after the handler.
func finish(ctx *fasthttp.RequestCtx, answer core.Answer, panicked bool) {
	response := &ctx.Response
	end := ending{answer: answer, status: response.StatusCode(), panicked: panicked}
	if response.IsBodyStream() {
		end.bytes = int64(max(response.Header.ContentLength(), -1))
	} else {
		end.bytes = int64(len(response.Body()))
		if end.bytes == 0 && end.status == fasthttp.StatusOK {
			end.status = 0 // that is only the default
		}
	}
	if response.IsBodyStream() || ctx.Hijacked() {
		later := end // so that only this case allocates
		ctx.SetUserValue(&later, &later)
	} else {
		_ = end.Close()
	}
}

// ending is an io.Closer, because fasthttp closes such a user value when it is done with a request.
type ending struct {
	answer   core.Answer
	status   int
	bytes    int64
	panicked bool
}

func (e *ending) Close() error {
	e.answer.Finish(e.status, e.bytes, e.panicked)
	return nil
}

type contextKey struct{}

// KeepContext saves the guards' context with the request, since middleware often replaces fiber's whole.
func KeepContext(ctx *fasthttp.RequestCtx, guarded context.Context) {
	ctx.SetUserValue(contextKey{}, guarded)
}

// KeptContext returns what [KeepContext] saved, or else an empty context.
func KeptContext(ctx *fasthttp.RequestCtx) context.Context {
	if guarded, ok := ctx.UserValue(contextKey{}).(context.Context); ok {
		return guarded
	}
	return context.Background()
}
