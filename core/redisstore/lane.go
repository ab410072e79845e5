package redisstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// With a few batches in flight, the server works on one while the callers of
	// another wake up.
	maxSenders = 3
	// maxBatch keeps one script from holding the server for much over a millisecond.
	maxBatch = 256
)

var errBacklog = unavailable(errors.New("the request timed out behind others"))

// lane carries requests to one primary. A request leaves at once if a sender is
// free; otherwise it joins those that are waiting, and they share a round trip.
//
// Senders are goroutines of their own, so that a caller can leave at the timeout
// whatever the client does: a hook or a credentials provider can ignore any deadline.
type lane struct {
	servers *servers
	answers atomic.Int64

	mu      sync.Mutex
	waiting []*batch
	senders int
	// outage is set while the breaker is open. Each opening starts an era, and
	// disowns the senders of the last, which may hang.
	outage error
	era    int
}

// batch is requests that leave together.
type batch struct {
	// ctx ends when the batch is answered, fails, or has waited for the timeout.
	ctx context.Context
	end context.CancelFunc
	era int
	// answers is how many batches the lane had had answered when this one opened.
	answers  int64
	slot     string
	calls    []*call
	requests int
	answered atomic.Bool
}

// ticket is a request's place in a batch.
type ticket struct {
	lane            *lane
	batch           *batch
	call            *call
	first, readings int
}

// join fails at once during an outage. It does not keep r.
func (l *lane) join(r *request) (ticket, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage != nil {
		return ticket{}, l.outage
	}
	if n := len(l.waiting); n == 0 || l.waiting[n-1].requests == maxBatch {
		l.open(r.slot)
	}
	b := l.waiting[len(l.waiting)-1]
	if b.requests++; len(b.calls) == 0 || l.servers.sharded() { // a script cannot cross slots
		b.calls = append(b.calls, new(call))
	}
	c := b.calls[len(b.calls)-1]
	return ticket{l, b, c, c.add(r), r.readings}, nil
}

func (l *lane) open(slot string) {
	b := &batch{era: l.era, answers: l.answers.Load(), slot: slot}
	b.ctx, b.end = context.WithTimeout(context.Background(), l.servers.timeout)
	l.waiting = append(l.waiting, b)
	if l.senders < maxSenders {
		l.senders++
		go l.sendAll(l.era)
	}
}

func (l *lane) sendAll(era int) {
	for b := l.next(era); b != nil; b = l.next(era) {
		l.send(b)
	}
}

func (l *lane) send(b *batch) {
	defer b.end()
	err := run(b.ctx, l.servers.client, b.calls)
	switch deadline, _ := b.ctx.Deadline(); {
	case err == nil:
		l.answers.Add(1)
	case time.Until(deadline) <= 0:
		return // its callers judge whether that is an outage
	default:
		_ = l.trip(b, err)
	}
	b.answered.Store(true)
}

// next returns nil when its sender is to stop.
func (l *lane) next(era int) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if era != l.era {
		return nil
	}
	if len(l.waiting) == 0 {
		l.senders--
		return nil
	}
	b := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return b
}

// await returns ctx's error if the caller goes away, which is no outage.
func (t ticket) await(ctx context.Context) (reply, error) {
	if gone := ctx.Done(); gone == nil {
		<-t.batch.ctx.Done() // a select costs twice as much
	} else {
		select {
		case <-t.batch.ctx.Done():
		case <-gone:
			return reply{}, ended(ctx)
		}
	}
	switch {
	case !t.batch.answered.Load() && t.lane.answers.Load() > t.batch.answers:
		return reply{}, errBacklog // the server is answering, so other requests may still be in time
	case !t.batch.answered.Load():
		return reply{}, t.lane.trip(t.batch, t.lane.servers.errTimeout)
	case t.call.err != nil:
		return reply{}, unavailable(t.call.err)
	default:
		return t.call.replyFrom(t.first, t.readings), nil
	}
}
