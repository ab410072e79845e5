// Package background is Weir's one policy for a panic on a goroutine of its own, where
// it would end the process: it becomes an error. Such a goroutine can run an observer,
// a clock, a logger or a driver's hook. On a request's goroutine, a panic is the request's.
package background

import (
	"errors"
	"fmt"
)

// ErrPanic is wrapped by the error of a function that has panicked.
var ErrPanic = errors.New("a panic")

// Catch returns f's error, or its panic as one.
func Catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", ErrPanic, value)
		}
	}()
	return f()
}

// Run is for work that nobody waits for. It gives f's panic to log.
func Run(log func(error), f func()) {
	if err := Catch(func() error { f(); return nil }); err != nil {
		_ = Catch(func() error { log(err); return nil }) // the logger may be what panicked
	}
}
