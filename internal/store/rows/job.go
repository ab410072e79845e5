package rows

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/store/remote"
)

// job is one caller's work on some rows, and its [remote.Trip].
type job struct {
	batcher *batcher
	began   time.Time
	values  remote.CallerValues
	log     func(error)
	keys    []Key
	apply   func(rows records, now int64)
	stage   atomic.Int32
	done    chan struct{}
	err     error
}

// The stages of a job.
const (
	pending = iota
	applied
	withdrawn // or rolled back
)

func (j *job) Done() <-chan struct{} { return j.done }
func (j *job) Err() error            { return j.err }
func (j *job) Connecting() bool      { return j.batcher.table.Connecting(j.began) }

// Blocked is also true of a job that has only waited behind one that was.
func (j *job) Blocked() bool {
	q := j.batcher
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.busy.blocks(j) || q.refusedAt.After(j.began)
}

func (j *job) Withdraw() bool {
	j.stage.CompareAndSwap(pending, withdrawn)
	return j.isWithdrawn()
}

func (j *job) isWithdrawn() bool { return j.stage.Load() == withdrawn }

func finish(err error, jobs ...*job) {
	for _, j := range jobs {
		j.err = err
		close(j.done)
	}
}

// contextOf has a lone job's values, for tracing.
func contextOf(jobs []*job) context.Context {
	if len(jobs) == 1 {
		return jobs[0].values.Context()
	}
	return context.Background()
}
