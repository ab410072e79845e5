package core

import (
	"context"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

const longestPause = 7 * 24 * time.Hour

// Pacer paces calls to an upstream through a [Limiter], and can pause them when
// the upstream asks. nethttp.Transport is one for HTTP. The pauses live where the
// limiter's state does, so a fleet shares them.
type Pacer struct {
	limiter *Limiter
	*gates
}

// gates is two queues in front of a limiter, both empty unless it has been
// paused. Their unit is a microsecond.
type gates struct {
	// pause lasts as long as the pause does.
	pause *store.Meter
	// held lasts as long, and then a turn longer for each call that is held.
	held *store.Meter
	turn time.Duration
}

func (l *Limiter) newGates() *gates {
	queue := func(name string) *store.Meter {
		return store.NewRule(l.memory, name, algo.Spec{Kind: algo.LeakyBucket, N: 1, Per: int64(time.Microsecond), Size: 1e15}, nil).Own
	}
	spec := l.limit.spec
	turn := time.Duration(spec.Per / max(spec.N, 1))
	if !spec.Kind.IsBucket() {
		turn = min(turn, time.Second) // a day's quota has no pace worth keeping to
	}
	return &gates{queue("pause"), queue("held"), turn}
}

// NewPacer returns a pacer. All pacers of one limiter share their pauses, and
// the limiter's Reset ends one.
func NewPacer(l *Limiter) *Pacer {
	if l == nil {
		(&problems.List{"the limiter is nil"}).Check("core.NewPacer")
	}
	if l.gates.Load() == nil {
		l.gates.CompareAndSwap(nil, l.newGates())
	}
	return &Pacer{l, l.gates.Load()}
}

// Pause holds key's calls for d from now, or a week at most. It never shortens
// a pause. The calls that it holds resume in order, at a bucket's rate, or at a
// window's but at least one a second.
func (p *Pacer) Pause(ctx context.Context, key string, d time.Duration) error {
	end := time.Now().Add(min(d, longestPause))
	if err := p.extend(ctx, p.held, key, end); err != nil {
		return err
	}
	return p.extend(ctx, p.pause, key, end)
}

// extend charges a gate only if it has not grown since it was read, so that
// pauses that begin together do not add up.
func (p *Pacer) extend(ctx context.Context, gate *store.Meter, key string, end time.Time) error {
	for range 8 { // each denial means that another caller has lengthened it
		wanted := time.Until(end)
		c, err := p.limiter.decide(ctx, gate, key, 1, 0, store.Peek)
		if err != nil || time.Duration(c.Verdict.Reset) >= wanted {
			return err
		}
		left := time.Duration(c.Verdict.Reset)
		if c, err = p.charge(ctx, gate, key, wanted-left, left); err != nil || c.Verdict.Allowed {
			return err
		}
	}
	return nil
}

func (p *Pacer) charge(ctx context.Context, gate *store.Meter, key string, length, patience time.Duration) (*store.Claim, error) {
	cost := max(int64((length+time.Microsecond-1)/time.Microsecond), 1)
	return p.limiter.decide(ctx, gate, key, cost, patience, store.Charge)
}

// Wait is [Limiter.Wait], after any pause. A call that a pause overtakes in the
// limiter's queue is held too, and charged again.
func (p *Pacer) Wait(ctx context.Context, key string) error {
	var c *store.Claim
	total, _, err := p.pass(ctx, key, true)
	for again := true; again && err == nil; {
		var queued, held time.Duration
		c, queued, err = p.limiter.wait(ctx, key, 1)
		if again = false; err == nil && total+queued > 0 {
			held, again, err = p.pass(ctx, key, false)
		}
		total += queued + held
	}
	p.limiter.report(key, c, total, err)
	return err
}

// pass takes a turn among the held calls if there is a pause. A newcomer also
// does while those are still resuming.
func (p *Pacer) pass(ctx context.Context, key string, newcomer bool) (wait time.Duration, held bool, _ error) {
	claims := []store.Claim{{Meter: p.pause, Key: []byte(key), Cost: 1}, {Meter: p.held, Key: []byte(key), Cost: 1}}
	if err := p.limiter.ledger.Decide(ctx, claims, store.Peek); err != nil {
		return 0, false, err
	}
	left, resuming := time.Duration(claims[0].Verdict.Reset), claims[1].Verdict.Reset > 0
	if left == 0 && (!resuming || !newcomer) {
		return 0, false, nil
	}
	longest, tooLong := patience(ctx), errDeadline
	if spec := p.limiter.limit.spec; spec.Kind == algo.LeakyBucket && float64(spec.Size)*float64(p.turn) < float64(longest-left) {
		longest, tooLong = left+time.Duration(spec.Size)*p.turn, ErrQueueFull
	}
	c, err := p.charge(ctx, p.held, key, p.turn, longest)
	switch {
	case err != nil:
		return 0, true, err
	case c.Held && time.Duration(c.Verdict.Wait) <= longest: // during an outage, only the last known end is left
		return time.Duration(c.Verdict.Wait), true, sleep(ctx, time.Duration(c.Verdict.Wait))
	case !c.Verdict.Allowed:
		return 0, true, tooLong
	default:
		return time.Duration(c.Verdict.Wait), true, p.limiter.awaitTurn(ctx, c)
	}
}
