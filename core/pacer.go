package core

import (
	"context"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

// longestPause is within what a pause's meter can hold.
const longestPause = 7 * 24 * time.Hour

// Pacer paces calls to an upstream through a [Limiter], and can pause them when
// the upstream asks. nethttp.Transport is one for HTTP. The pauses live where the
// limiter's state does, so a fleet shares them.
type Pacer struct {
	limiter *Limiter
	gates
}

// gates is two queues in front of a limiter, both empty unless it has been paused.
type gates struct {
	// pause owes a unit for each millisecond that is left of a pause.
	pause *store.Meter
	// resume lets out the calls that were held, at the limit's rate.
	resume *store.Meter
}

func (l *Limiter) newGates() gates {
	queue := func(name string, n, per int64) *store.Meter {
		return store.NewRule(l.memory, name, algo.Spec{Kind: algo.LeakyBucket, N: n, Per: per, Size: 1e9}, nil).Own
	}
	n, per := l.limit.spec.N, l.limit.spec.Per
	if l.limit.unlimited() {
		n, per = 1, 1
	}
	return gates{queue("pause", 1, int64(time.Millisecond)), queue("resume", n, per)}
}

// NewPacer returns a pacer. All pacers of one limiter share their pauses.
func NewPacer(l *Limiter) *Pacer {
	if l == nil {
		(&problems.List{"the limiter is nil"}).Check("core.NewPacer")
	}
	return &Pacer{l, l.gates()}
}

// Pause holds key's calls for d from now, or a week at most. It never shortens
// a pause. The calls that it holds then resume at the limit's rate, with no burst.
func (p *Pacer) Pause(ctx context.Context, key string, d time.Duration) error {
	end := time.Now().Add(min(d, longestPause))
	for range 8 { // each failure means that another caller has lengthened the pause
		d := time.Until(end)
		left, _, err := p.peek(ctx, key)
		if err != nil || left >= d {
			return err
		}
		c, err := p.limiter.decide(ctx, p.pause, key, int((d-left-1)/time.Millisecond)+1, left, store.Charge)
		if err != nil || c.Verdict.Allowed {
			return err
		}
	}
	return nil
}

// Wait is [Limiter.Wait], after any pause. A call that a pause overtakes in the
// limiter's queue is held too, and charged again.
func (p *Pacer) Wait(ctx context.Context, key string) error {
	var c *store.Claim
	total, err := p.pass(ctx, key, true)
	for err == nil {
		var queued, held time.Duration
		c, queued, err = p.limiter.wait(ctx, p.limiter.meter, key, 1)
		if err == nil && total+queued > 0 {
			held, err = p.pass(ctx, key, false)
		}
		if total += queued + held; held == 0 {
			break
		}
	}
	p.limiter.report(key, c, total, err)
	return err
}

// pass waits out a pause, and then for a turn among the calls that were held. A
// newcomer also queues behind those.
func (p *Pacer) pass(ctx context.Context, key string, newcomer bool) (held time.Duration, _ error) {
	for {
		left, resuming, err := p.peek(ctx, key)
		switch {
		case err != nil:
			return held, err
		case left > patience(ctx):
			return held, errDeadline
		case left > 0:
			if err := sleep(ctx, left); err != nil {
				return held, err
			}
			held += left
		case held > 0 || resuming && newcomer:
			_, queued, err := p.limiter.wait(ctx, p.resume, key, 1)
			return held + queued, err
		default:
			return 0, nil
		}
	}
}

func (p *Pacer) peek(ctx context.Context, key string) (left time.Duration, resuming bool, err error) {
	claims := []store.Claim{{Meter: p.pause, Key: []byte(key), Cost: 1}, {Meter: p.resume, Key: []byte(key), Cost: 1}}
	err = p.limiter.ledger.Decide(ctx, claims, store.Peek)
	return time.Duration(claims[0].Verdict.Reset), claims[1].Verdict.Reset > 0, err
}
