package redisstore

import (
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

// twin is the Go side of one limit. The script decides, and reports the state
// that it found; the same algorithm as in memory then works out what is left
// and how long to wait, in integers wider than Lua's.
type twin struct {
	suffix string
	// n and per are the limit's numbers, or a bucket's ticks in a nanosecond and a unit.
	n, per int64
	bucket *algo.Bucket
	// tier is the limit as text, unless it is the rule's own.
	tier string
	// replay also returns how long a cost above what remains is known to be denied.
	replay func(found reading, now int64, ask algo.Ask) (v algo.Verdict, blocked int64)
	// holds is the keys that were blocked when the server last spoke of them.
	holds memory.Counter
}

// unlimited has no state, but a rule is reset through its own limit whatever that is.
var unlimited = &twin{suffix: "none"}

func (l *ledger) twinOf(m *store.Meter) *twin {
	if t, ok := l.twins.Load(m); ok {
		return t.(*twin)
	}
	if m.Local == nil {
		return unlimited
	}
	t := newTwin(m.Spec)
	if t.holds = m.Holds(); m != m.Rule.Own {
		t.tier = limits.Format(m.Spec)
	}
	l.twins.Store(m, t)
	return t
}

func newTwin(spec algo.Spec) *twin {
	t := &twin{suffix: suffixOf(spec), n: spec.N, per: spec.Per}
	switch spec.Kind {
	case algo.FixedWindow:
		t.replay = replayOn(algo.NewFixed(spec), func(r reading, _, _ int64) algo.FixedState {
			return algo.FixedState{End: (r.x + 1) * spec.Per, Count: r.y}
		})
	case algo.SlidingCounter:
		t.replay = replayOn(algo.NewCounter(spec), func(r reading, _, _ int64) algo.CounterState {
			return algo.CounterState{End: (r.x + 1) * spec.Per, Previous: int32(r.y), Current: int32(r.z)}
		})
	case algo.SlidingLog, algo.StrictWindow:
		log := algo.NewLog(spec)
		t.replay = replayOn(log, func(r reading, _, cost int64) algo.LogState {
			return log.Summary(r.x, cost, r.y*microsecond, r.z*microsecond)
		})
	default:
		t.bucket = algo.NewBucket(spec)
		t.n, t.per = t.bucket.Ticks()
		t.replay = replayOn(t.bucket, func(r reading, now, _ int64) algo.BucketState { return t.bucket.Owing(now, r.x, r.y) })
	}
	return t
}

func replayOn[S any](a algo.Algorithm[S], restore func(r reading, now, cost int64) S) func(reading, int64, algo.Ask) (algo.Verdict, int64) {
	return func(found reading, now int64, ask algo.Ask) (algo.Verdict, int64) {
		after, v := a.Decide(restore(found, now, ask.Cost), now, ask)
		if v.Remaining == 0 {
			if _, next := a.Decide(after, now, algo.Ask{Cost: 1, Patience: ask.Patience}); !next.Allowed {
				return v, next.Wait
			}
		}
		if !v.Allowed && v.Remaining > 0 {
			return v, v.Wait
		}
		return v, 0
	}
}

// block returns what is left of a penalty, counting a strike that the script has just given.
func block(p *algo.Penalty, found reading, now int64, strike algo.Ask) int64 {
	_, v := p.Decide(algo.PenaltyState{Until: found.x*microsecond + found.y, Strikes: found.z}, now, strike)
	return v.Wait
}
