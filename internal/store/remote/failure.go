package remote

import (
	"errors"

	"github.com/weir-go/weir/internal/store"
)

var (
	// ErrOverloaded fails a call that the server had no time for, while it answered others.
	ErrOverloaded = errors.New("it is overloaded, and answers only some requests in time")
	errOverdue    = errors.New("earlier shards used up the timeout")
)

// Failure is the error of a call that has no answer.
type Failure struct {
	cause error
	// InDoubt says that the server may have made the call, or may yet.
	InDoubt bool
	// skipped says that the call was not tried, and left that its caller's context ended.
	skipped, left bool
}

// Unavailable is the error of a call that the server has answered, but not usably.
func Unavailable(cause error) error { return &Failure{cause: cause, InDoubt: true} }

func (f *Failure) Error() string { return f.Unwrap().Error() + ": " + f.cause.Error() }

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
