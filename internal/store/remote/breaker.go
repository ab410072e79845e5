package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"
	"weak"

	"github.com/weir-go/weir/internal/background"
)

const (
	// ProbeInterval is slow enough that probes which hang do not use up a client's pool.
	ProbeInterval = 500 * time.Millisecond
	// degradedFor is how long a server counts as degraded after it has failed a call.
	degradedFor = time.Second
	// handshakeTimeouts is how many more timeouts a call gets, once, if it has waited for a new connection.
	handshakeTimeouts = 2
)

// Server is what a [Breaker] needs of the server behind it.
type Server interface {
	// Probes returns round trips that all succeed only if the server can take writes.
	// near is what the call that failed was given, so that they can go to the same shard.
	Probes(near string) []func(context.Context) error
	// Abandon fails the calls that are waiting to be sent, since the breaker has opened.
	Abandon(cause error)
}

// Breaker times the calls to one server, and keeps requests from waiting for it while it is out.
//
// It opens when a dial fails, or when a call times out and the server has answered nothing
// meanwhile. Any other error, or a wait for a lock, may be one connection's or one key's, so it opens
// the breaker only if a probe fails too. Probes then go on until one succeeds, which closes it.
type Breaker struct {
	client *Client
	clock  *Clock
	server Server

	// outage is its cause while the breaker is open, and otherwise nil.
	outage   atomic.Pointer[error]
	answers  atomic.Int64
	failedAt atomic.Pointer[time.Time]
	probing  atomic.Bool
}

// NewBreaker returns a closed breaker.
func (c *Client) NewBreaker(server Server) *Breaker {
	return &Breaker{client: c, clock: c.Clock, server: server}
}

// Degraded reports whether the breaker is open, or a call has just failed.
func (b *Breaker) Degraded() bool {
	failedAt := b.failedAt.Load()
	return b.outage.Load() != nil || failedAt != nil && time.Since(*failedAt) < degradedFor
}

// Call starts a round trip with send, and waits for it. Its error is a [*Failure].
func (b *Breaker) Call(ctx context.Context, near string, send func() Trip) error {
	by, _ := ctx.Value(deadlineKey{}).(*deadline)
	switch outage := b.outage.Load(); {
	case ctx.Err() != nil:
		return &Failure{cause: ctx.Err(), left: true}
	case b.client.closed.Load() && ctx.Value(closingKey{}) == nil:
		return &Failure{cause: errClosed, skipped: true}
	case outage != nil:
		return &Failure{cause: *outage, skipped: true}
	case by != nil && b.clock.Now() >= by.at:
		return &Failure{cause: errOverdue, skipped: true}
	}
	w := wait{Breaker: b, near: near, answers: b.answers.Load(), alarm: b.clock.set(b.clock.timeout, by), by: by}
	w.trip = send()
	return w.await(ctx)
}

// Do is Call for a read that needs no batching.
func (b *Breaker) Do(ctx context.Context, near string, read func(context.Context) error) error {
	values := &CallerValues{Caller: ctx}
	defer values.Release()
	return b.Call(ctx, near, func() Trip { return b.clock.start(values.Context(), read) })
}

// wait is one call in a breaker.
type wait struct {
	*Breaker
	trip Trip
	near string
	// answers is the breaker's when the call began.
	answers  int64
	alarm    *alarm
	by       *deadline
	extended bool
}

func (w wait) await(ctx context.Context) error {
	select {
	case <-w.trip.Done():
	case <-w.alarm.rung:
	case <-ctx.Done():
	}
	select {
	case <-w.trip.Done(): // after a stall, an answer that is there beats the alarm
		w.clock.stop(w.alarm)
		return w.ended(w.trip.Err())
	default:
	}
	if ctx.Err() != nil {
		rest := w
		rest.by = nil
		go func() { _ = rest.await(context.Background()) }() // or callers with short deadlines would hide an outage
		return &Failure{cause: ctx.Err(), left: true, InDoubt: true, trip: w.trip}
	}
	if !w.extended && w.trip.Connecting() && !blocked(w.trip) {
		more := handshakeTimeouts * w.clock.timeout
		if w.by != nil && !w.by.extended {
			w.by.at, w.by.extended = w.by.at+more, true
		}
		w.alarm, w.extended = w.clock.set(more, w.by), true
		return w.await(ctx)
	}
	return w.timedOut()
}

func (w *wait) ended(err error) error {
	if err == nil {
		w.Breaker.answers.Add(1)
		return nil
	}
	w.noteFailure()
	if dial := new(net.OpError); errors.As(err, &dial) && dial.Op == "dial" {
		w.open(err)
	}
	if !errors.Is(err, ErrOverloaded) {
		w.startProbing(w.near)
	}
	return &Failure{cause: err, InDoubt: !w.trip.Withdraw()}
}

func (w *wait) timedOut() error {
	w.noteFailure()
	cause := w.clock.errTimeout()
	switch {
	case w.by != nil && w.alarm.at >= w.by.at:
		cause = errOverdue // it has not had a whole timeout
		w.startProbing(w.near)
	case w.Breaker.answers.Load() > w.answers:
		cause = ErrOverloaded
	case blocked(w.trip):
		cause = fmt.Errorf("%w: a row is locked", ErrOverloaded)
		w.startProbing(w.near)
	default:
		w.open(cause)
		w.startProbing(w.near)
	}
	return &Failure{cause: cause, InDoubt: !w.trip.Withdraw(), trip: w.trip}
}

func (b *Breaker) noteFailure() {
	now := time.Now()
	b.failedAt.Store(&now)
}

func (b *Breaker) open(cause error) {
	if b.outage.Swap(&cause) == nil {
		b.server.Abandon(cause)
	}
}

func (b *Breaker) startProbing(near string) {
	if !b.probing.Swap(true) {
		go b.probe(near)
	}
}

// probe holds the breaker only weakly until the next try, so that a store which is dropped stops probing.
func (b *Breaker) probe(near string) {
	answers, wasOpen := b.answers.Load(), b.outage.Load() != nil
	var err error
	for _, step := range b.server.Probes(near) {
		if err == nil {
			err = b.clock.Within(step)
		}
	}
	switch {
	case err == nil && wasOpen:
		b.failedAt.Store(nil)
		b.outage.Store(nil)
	case err != nil && (wasOpen || b.answers.Load() == answers && !errors.Is(err, background.ErrPanic)):
		b.open(err) // if it was open, the cause may have changed
	}
	b.probing.Store(false)
	if b.outage.Load() != nil && !b.probing.Swap(true) {
		self := weak.Make(b)
		time.AfterFunc(ProbeInterval, func() {
			if b := self.Value(); b != nil {
				b.probe(near)
			}
		})
	}
}

func (c *Clock) errTimeout() error { return fmt.Errorf("no answer within %v", c.timeout) }
