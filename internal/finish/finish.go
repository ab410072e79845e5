// Package finish tells a guard how a response ended, for the adapters. A response
// can outlast its handler: a framework answers an error only after its middleware has
// returned, and a hijacked connection lasts until the application closes it.
package finish

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/background"
)

// grace is how long an error's status is awaited once the request's context has ended.
// Outer middleware may have ended it, before the error was handled.
const grace = time.Second

// Response is that of an admitted request on net/http, or on a framework built on it.
type Response struct {
	answer core.Answer
	ctx    context.Context
	writer http.ResponseWriter
	// refused says that http.TimeoutHandler has refused a write.
	refused bool
	// hijacked is nil unless the handler has taken the connection.
	hijacked *hijack
}

// Watch starts on a response that is written to w.
func Watch(answer core.Answer, w http.ResponseWriter, r *http.Request) Response {
	return Response{answer: answer, ctx: r.Context(), writer: w}
}

// Wrote notes the error of a write, and returns its arguments.
func (r *Response) Wrote(n int, err error) (int, error) {
	r.refused = r.refused || errors.Is(err, http.ErrHandlerTimeout)
	return n, err
}

// Finish is [core.Answer.Finish] for a handler that has returned. It waits for a
// hijacked connection, and knows when a timeout has replaced the response.
func (r *Response) Finish(status int, bytes int64, panicked bool) {
	switch {
	case r.hijacked != nil:
		if !panicked {
			status = cmp.Or(status, http.StatusOK) // the context's end will say nothing of the client
		}
		answer := r.answer
		r.hijacked.finish = func() { answer.Finish(status, bytes, panicked) }
		r.hijacked.done()
	case r.replaced(status):
		r.answer.Finish(http.StatusServiceUnavailable, bytes, panicked)
	default:
		r.answer.Finish(status, bytes, panicked)
	}
}

// Postpone is Finish for a handler that failed with nothing written. It frees the slots, and
// returns the function to call with the status that is sent. If that is never called, guess stands.
func (r *Response) Postpone(guess int, panicked bool) (sent func(status int)) {
	if !r.answer.Settles() || r.hijacked != nil || r.replaced(0) {
		r.Finish(guess, 0, panicked)
		return func(int) {}
	}
	answer := r.answer
	answer.Release()
	giveUp := time.AfterFunc(grace, func() { Contained(func() { answer.Finish(guess, 0, panicked) }) })
	stopWaiting := func() bool { return false }
	if r.ctx.Done() != nil {
		giveUp.Stop()
		stopWaiting = context.AfterFunc(r.ctx, func() { giveUp.Reset(grace) })
	}
	return func(status int) {
		stopWaiting()
		giveUp.Stop()
		answer.Finish(status, 0, panicked)
	}
}

// replaced reports whether an http.TimeoutHandler around the guard answers in the handler's
// place. A deadline alone does not show that: other middleware lets a late response through.
func (r *Response) replaced(status int) bool {
	if !r.answer.Settles() || !TimedOut(r.ctx) {
		return false
	}
	w := r.writer
	for wrapper, ok := w.(unwrapper); ok; wrapper, ok = w.(unwrapper) {
		w = wrapper.Unwrap()
	}
	if r.refused || w == nil || reflect.TypeOf(w).String() != "*http.timeoutWriter" {
		return r.refused
	}
	if status == 0 || status >= http.StatusInternalServerError {
		return true
	}
	// The deadline may be a shorter one than the TimeoutHandler's. Only a write can tell.
	if status != http.StatusOK {
		w.WriteHeader(status)
	}
	return Soon(func() bool {
		_, err := w.Write(nil)
		return err != nil
	})
}

type unwrapper interface{ Unwrap() http.ResponseWriter }

// TimedOut reports whether ctx has reached its deadline.
func TimedOut(ctx context.Context) bool { return errors.Is(ctx.Err(), context.DeadlineExceeded) }

// Soon reports whether timeout middleware gives up on a request whose deadline has passed.
// The deadline wakes it and the handler together, so it is given a moment.
func Soon(gaveUp func() bool) bool {
	for range 50 {
		if gaveUp() {
			return true
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

// Contained calls finish where no handler is running, so a panic in Settle is only logged.
func Contained(finish func()) {
	background.Run(func(err error) { slog.Error("weir: a request could not be settled", slog.Any("error", err)) }, finish)
}

// Detached is [Contained] on a new goroutine.
func Detached(finish func()) { go Contained(finish) }
