package core

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/rfc9457"
)

// Result is how an admitted request ended. A [Rule]'s Settle turns it into the final cost.
type Result struct {
	// Status is the one that the handler wrote, or that the framework made of its error
	// or panic. If there is none, it is 200, or 500 after a panic, or 503 after the server's
	// own timeout. Once the client has left, or a deadline that it chose has passed,
	// none or one from 500 up is 499. Fiber cannot tell that a client left.
	Status int
	// Bytes is the size of the body that the handler wrote. On fiber, a stream's
	// is its declared length, or -1.
	Bytes int64
	// Cost is what [SetCost] reported, or else what was charged.
	Cost int

	// owed says that the cost was reported, and the client left.
	owed bool
}

// AsReported is a Settle that charges what the handler gave to [SetCost].
func AsReported(r Result) int { return r.Cost }

// RefundServerErrors is [AsReported], but a status from 500 up costs nothing.
func RefundServerErrors(r Result) int {
	if r.Status >= http.StatusInternalServerError {
		return 0
	}
	return r.Cost
}

// OnlyStatus is [AsReported] for these statuses, and any other costs nothing.
// With 404, say, a rule limits only the requests that find nothing.
//
// A client earns no refund by leaving. A cost that was reported then stands, and so
// does the estimate if a 499 may have taken the place of one of these statuses.
//
// It panics if it is given no status, or a number that is not one.
func OnlyStatus(codes ...int) func(Result) int {
	if len(codes) == 0 || slices.Min(codes) < 100 || slices.Max(codes) > 999 {
		panic(fmt.Errorf("weir: core.OnlyStatus: give it the HTTP statuses to charge for, such as 404, not %v", codes))
	}
	codes = slices.Clone(codes)
	if slices.ContainsFunc(codes, func(code int) bool {
		return code < http.StatusMultipleChoices || code >= http.StatusInternalServerError
	}) {
		codes = append(codes, rfc9457.StatusClientClosed)
	}
	return func(r Result) int {
		if !r.owed && !slices.Contains(codes, r.Status) {
			return 0
		}
		return r.Cost
	}
}

// interruption is what cut a request short, if anything did.
type interruption uint8

const (
	uninterrupted interruption = iota + 1
	clientLeft
	serverTimedOut
)

// status is what Settle is told, given the status that was written, or zero.
func (i interruption) status(written int, panicked bool) int {
	switch {
	case i == clientLeft && (written == 0 || written >= http.StatusInternalServerError):
		return rfc9457.StatusClientClosed
	case written != 0:
		return written
	case panicked:
		return http.StatusInternalServerError
	case i == serverTimedOut:
		return http.StatusServiceUnavailable
	default:
		return http.StatusOK
	}
}

// interruptionOf reads a request's context when its handler returns.
func interruptionOf(ctx context.Context, deadline *clientDeadline) interruption {
	err := ctx.Err()
	switch {
	case errors.Is(err, context.Canceled), deadline != nil && deadline.passed(err != nil):
		return clientLeft
	case err != nil:
		return serverTimedOut
	default:
		return uninterrupted
	}
}

// clientDeadline is one that a client chose, which is its way to leave without hanging up.
type clientDeadline struct {
	at      time.Time
	timeout time.Duration
}

// grpcUnits spells the units of Grpc-Timeout as time.ParseDuration does.
var grpcUnits = map[byte]string{'H': "h", 'M': "m", 'S': "s", 'm': "ms", 'u': "us", 'n': "ns"}

// clientDeadline returns the earliest in the request's header, or nil.
func (c *call) clientDeadline() (earliest *clientDeadline) {
	consider := func(text string) {
		timeout, err := time.ParseDuration(text)
		if err == nil && (earliest == nil || timeout < earliest.timeout) {
			earliest = &clientDeadline{time.Now().Add(timeout), timeout}
		}
	}
	if line, _ := c.req.src.HeaderLine("Connect-Timeout-Ms", 0); line != "" {
		consider(line + "ms")
	}
	if line, _ := c.req.src.HeaderLine("Grpc-Timeout", 0); line != "" {
		consider(line[:len(line)-1] + grpcUnits[line[len(line)-1]])
	}
	for i := 0; earliest != nil && i < len(c.ops); i++ {
		if c.binds(i) {
			earliest.at = earliest.at.Add(-time.Duration(c.results[i].Wait)) // the time in a queue counts
		}
	}
	return earliest
}

// passed allows for a backend that is handed the deadline, and rounds it down. If the
// context has expired, it also allows for outer middleware that started the same timeout sooner.
func (d *clientDeadline) passed(expired bool) bool {
	left := time.Until(d.at)
	return left < 5*time.Millisecond || expired && left < min(d.timeout/2, time.Second)
}
