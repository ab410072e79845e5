package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store/remote"
)

// Lua knows no zones, so Go works out each calendar's period from a guess at the
// server's time. The request ends with bounds that say when those periods hold, and
// at any other time the script skips it whole. The reply's time is then the next guess.

const calendarTries = 3

var errRestlessClock = remote.Unavailable(errors.New("its clock keeps jumping between the periods of a calendar limit"))

// calendarOp is an op that needs the end of the present period.
type calendarOp struct {
	periods     *algo.Periods
	periodEndAt int // in the request's ops
}

// setPeriods writes the periods around an instant, and returns the time in which they all hold.
func (r *request) setPeriods(now int64) (from, until int64) {
	from, until = math.MinInt64, math.MaxInt64
	for _, op := range r.calendars {
		start, end := op.periods.Around(now)
		binary.BigEndian.PutUint64(r.ops[op.periodEndAt:], math.Float64bits(float64(end/microsecond)))
		from, until = max(from, start), min(until, end)
	}
	return from, until
}

// send has a request run once, in the periods of the server's clock.
func (b *backend) send(ctx context.Context, r *request) (answer, error) {
	if len(r.calendars) == 0 {
		return b.sendOnce(ctx, r)
	}
	guess, size := time.Now().UnixNano()+b.skew.Load(), len(r.ops)
	for range calendarTries {
		from, until := r.setPeriods(guess)
		r.ops = r.ops[:size]
		r.addNumbers(from/microsecond, until/microsecond, int64(len(r.keys)), int64(r.states))
		answer, err := b.sendOnce(ctx, r)
		if err != nil || from <= answer.now && answer.now < until {
			return answer, err
		}
		guess = answer.now
		b.skew.Store(guess - time.Now().UnixNano())
	}
	return answer{}, errRestlessClock
}
