package core

import (
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

// ErrUnavailable says that a shared store did not answer. Reset returns it during
// any outage; a decision returns it only from a store that fails closed.
var ErrUnavailable = store.ErrUnavailable

// ErrEvicted says, in a [StoreEvent], that Redis has dropped keys to free memory. A
// client whose key was among them has its whole allowance back.
var ErrEvicted = store.ErrEvicted

// Store keeps state that a fleet shares. Packages redisstore, pgstore and
// sqlitestore make one; it cannot be implemented outside this module.
type Store interface{ sealed }

type sealed = store.Shared

// WithStore keeps state in s, in place of this process's memory. It needs
// [WithName]: limiters or guards of one name share their counts.
func WithStore(s Store) Option {
	return Option{"WithStore", noFeatures, func(set *settings, faults *problems.List) {
		if v := reflect.Indirect(reflect.ValueOf(s)); !v.IsValid() || v.IsZero() {
			faults.Addf("WithStore was given nil or a zero store; make one with the New of redisstore, pgstore or sqlitestore")
		}
		set.sharedStore = s
	}}
}

func (e *engine) storeAnswered(latency time.Duration, err error) {
	e.emitStoreEvent(latency, err)
	switch l := &e.outageLog; {
	case errors.Is(err, store.ErrUnreadable):
		e.damageLog.Do(func() { e.log(slog.LevelError, "stored state was damaged", slog.Any("error", err)) })
	case errors.Is(err, ErrEvicted):
		e.evictionLog.Do(func() {
			e.log(slog.LevelError, "the store is evicting keys, which gives clients their allowance back", slog.Any("error", err))
		})
	case err != nil:
		failure := err // so that only a failure allocates
		l.failure.Store(&failure)
	case l.failure.Load() != nil && !e.store.Degraded(): // one answer among failures is no recovery
		l.failure.Store(nil)
	}
	e.outageLog.update(e)
}

// outageLog keeps the log's last line about a shared store true, in a few lines
// a minute. A failure is logged at once, and again each minute that it lasts. A
// recovery is logged at most once a minute, and the line before one that may be late says so.
type outageLog struct {
	// failure is the store's latest error, or nil once it has recovered.
	failure atomic.Pointer[error]
	// failedAt is the time of the last line, or nil unless that told of a failure.
	failedAt atomic.Pointer[time.Time]
	// backAt is the time of the last line that told of a recovery, or nil.
	backAt atomic.Pointer[time.Time]
	// writing keeps lines in order. Nobody waits for it: its holder looks again
	// after each line, and writes whatever has fallen due meanwhile.
	writing sync.Mutex
}

func (l *outageLog) update(e *engine) {
	for l.due(l.failure.Load()) && l.writing.TryLock() {
		l.writeAndUnlock(e)
	}
}

func (l *outageLog) due(failure *error) bool {
	if failure != nil {
		return !withinAMinute(l.failedAt.Load())
	}
	return l.failedAt.Load() != nil && !withinAMinute(l.backAt.Load())
}

func (l *outageLog) writeAndUnlock(e *engine) {
	defer l.writing.Unlock()
	failure := l.failure.Load()
	if !l.due(failure) {
		return
	}
	now := time.Now()
	switch failure {
	case nil:
		l.failedAt.Store(nil)
		e.log(slog.LevelInfo, "the store is back")
		l.backAt.Store(&now)
	default:
		msg := "the store has failed, so its outage policy applies"
		if withinAMinute(l.backAt.Load()) {
			msg = "the store has failed again, so its outage policy applies whenever it does not answer; " +
				"a recovery may be logged up to a minute late"
		}
		l.failedAt.Store(&now)
		e.log(slog.LevelError, msg, slog.Any("error", *failure))
	}
}

func withinAMinute(t *time.Time) bool { return t != nil && time.Since(*t) < time.Minute }
