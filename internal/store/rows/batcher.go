package rows

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/background"
	"github.com/weir-go/weir/internal/store/remote"
)

const (
	maxBatch = 256
	// grace is how long a transaction may outlast its callers. Ending it costs its connection.
	grace = 2 * time.Second
)

// batcher lets callers who are already waiting share a transaction, and so its
// commit. Each is still decided alone.
type batcher struct {
	table   Table
	timeout time.Duration
	breaker *remote.Breaker
	sweeper *sweeper

	mu      sync.Mutex
	waiting []*job // oldest first
	senders int
}

// job is one caller's work on some rows, and its [remote.Trip].
type job struct {
	values remote.CallerValues
	keys   []Key
	apply  func(rows records, now int64)
	stage  atomic.Int32
	done   chan struct{}
	err    error
}

// The stages of a job.
const (
	pending = iota
	applied
	withdrawn // or rolled back
)

func (j *job) Done() <-chan struct{} { return j.done }
func (j *job) Err() error            { return j.err }
func (*job) Connecting() bool        { return false }

func (j *job) Withdraw() bool {
	j.stage.CompareAndSwap(pending, withdrawn)
	return j.isWithdrawn()
}

func (j *job) isWithdrawn() bool { return j.stage.Load() == withdrawn }

func finish(jobs []*job, err error) {
	for _, j := range jobs {
		j.err = err
		close(j.done)
	}
}

// do locks some rows, calls apply on them and saves them. After an error, apply may still be called.
func (q *batcher) do(ctx context.Context, keys []Key, apply func(rows records, now int64)) error {
	j := &job{values: remote.CallerValues{Caller: ctx}, keys: keys, apply: apply, done: make(chan struct{})}
	defer j.values.Release()
	return q.breaker.Call(ctx, "", func() remote.Trip {
		q.join(j)
		return j
	})
}

func (q *batcher) join(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && q.waiting[0].isWithdrawn() {
		q.waiting = q.waiting[1:]
	}
	q.waiting = append(q.waiting, j)
	if q.senders < q.table.Connections() {
		q.senders++
		go q.send()
	}
}

func (q *batcher) send() {
	for sweep := false; ; {
		jobs, stop := q.next(sweep)
		if stop {
			return
		}
		if len(jobs) > 0 {
			err := q.run(q.contextOf(jobs), jobs)
			finish(jobs, err)
			sweep = err == nil
		}
		if sweep {
			q.sweeper.step()
		}
	}
}

// next takes the newest jobs. Oldest first, a long queue would make every one late.
// With none left, the sender stops, unless it may sweep and that is due.
func (q *batcher) next(sweep bool) (jobs []*job, stop bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := max(len(q.waiting)-maxBatch, 0)
	jobs = slices.DeleteFunc(slices.Clone(q.waiting[first:]), (*job).isWithdrawn)
	q.waiting = slices.Delete(q.waiting, first, len(q.waiting))
	stop = len(jobs) == 0 && first == 0 && (!sweep || !q.sweeper.due())
	if stop {
		q.senders--
	}
	return jobs, stop
}

// contextOf has a lone job's values, for tracing.
func (*batcher) contextOf(jobs []*job) context.Context {
	if len(jobs) == 1 {
		return jobs[0].values.Context()
	}
	return context.Background()
}

// run is one transaction.
func (q *batcher) run(ctx context.Context, jobs []*job) error {
	ctx, cancel := context.WithTimeout(ctx, q.timeout+grace)
	defer cancel()
	var keys []Key
	for _, j := range jobs {
		keys = append(keys, j.keys...)
	}
	slices.Sort(keys)
	inDoubt := true
	err := background.Catch(func() (err error) {
		inDoubt, err = q.table.Update(ctx, slices.Compact(keys), func(found map[Key]string, now int64) []Row {
			rows := decode(found, now)
			for _, j := range jobs {
				if j.stage.CompareAndSwap(pending, applied) {
					j.apply(rows, now)
				}
			}
			changed := rows.changed(found, now)
			q.sweeper.saving(found, changed)
			return changed
		})
		return err
	})
	if err != nil && !inDoubt {
		for _, j := range jobs {
			j.stage.Store(withdrawn)
		}
	}
	return err
}

func (q *batcher) Abandon(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	finish(q.waiting, cause)
	q.waiting = nil
}

// Probes commits a write, since a standby still answers reads, and a primary that waits for a replica does all but commit.
func (q *batcher) Probes(string) []func(context.Context) error {
	key := randomKey()
	write := func(rows records, now int64) { extend(&rows[key].Counts, "probe", now+int64(time.Second)) }
	return []func(context.Context) error{func(ctx context.Context) error { return q.run(ctx, []*job{{keys: []Key{key}, apply: write}}) }}
}
