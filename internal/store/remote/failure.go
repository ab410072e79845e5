package remote

import (
	"errors"
	"time"

	"github.com/weir-go/weir/internal/store"
)

var (
	// ErrOverloaded fails a call that the server had no time for, while it answered others.
	ErrOverloaded = errors.New("it has answered only some requests in time, so it is overloaded or has just stopped")
	errOverdue    = errors.New("earlier shards used up the timeout")
)

// Failure is the error of a call that has no answer.
type Failure struct {
	cause error
	// InDoubt says that the server may have made the call, or may yet.
	InDoubt bool
	// skipped says that the call was not tried, and left that its caller's context ended.
	skipped, left bool
	// trip is set if the answer may still come, and readLate reads that.
	trip     Trip
	readLate func() (Reply, error)
}

// IfLate tells a breaker's error how to read the reply, should that come after all.
func IfLate(err error, read func() (Reply, error)) {
	if failure := failureOf(err); failure.trip != nil {
		failure.readLate = read
	}
}

// Harmless marks the error of a call that only read, in preparation for a decision that was then not sent.
func Harmless(err error) error {
	if failure := failureOf(err); failure.InDoubt {
		failure.InDoubt = false
	}
	return err
}

// awaitLate returns the results of a decision that was in doubt, which are empty if it was never made.
func (f *Failure) awaitLate(limit time.Duration) (_ []store.Result, known bool) {
	select {
	case <-f.trip.Done():
	case <-time.After(limit):
		return nil, false
	}
	if f.trip.Err() != nil {
		return nil, f.trip.Withdraw()
	}
	reply, err := f.readLate()
	return reply.Results, err == nil
}

// Unavailable is the error of a call that the server has answered, but not usably.
func Unavailable(cause error) error { return &Failure{cause: cause, InDoubt: true} }

func (f *Failure) Error() string {
	if f.left {
		return f.cause.Error()
	}
	return store.ErrUnavailable.Error() + ": " + f.cause.Error()
}

// plain returns the error of a caller's context as it is, since callers compare it.
func plain(err error) error {
	if failure := failureOf(err); failure.left {
		return failure.cause
	}
	return err
}

// Unwrap hides a server's cause, which may be a deadline that is not the caller's.
func (f *Failure) Unwrap() error {
	if f.left {
		return f.cause
	}
	return store.ErrUnavailable
}

func (f *Failure) overloaded() bool {
	return errors.Is(f.cause, ErrOverloaded) || errors.Is(f.cause, errOverdue)
}

var noFailure Failure

func failureOf(err error) *Failure {
	if err == nil {
		return &noFailure
	}
	failure := &noFailure
	errors.As(err, &failure)
	return failure
}
