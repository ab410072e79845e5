package core

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/throttle"
	"github.com/weir-go/weir/internal/wait"
)

// defaultRule names the only rule of a limiter, or of an adapter's Limit.
const defaultRule = "default"

// engine is what a Limiter and a Guard have in common.
type engine struct {
	settings
	memory *memory.Memory
	store  store.Store
	shared bool
	queues *wait.Queues
	open   openRequests

	observers atomic.Pointer[[]Observer]

	keyWarning, entryWarning, backlogLog, evictionLog, damageLog, dropLog, costLog, backgroundLog throttle.Throttle
	outageLog                                                                                     outageLog
}

func (e *engine) start(s settings) {
	e.settings, e.shared = s, s.sharedStore != nil
	e.memory = memory.New(s.clock, s.maxKeys, e.warnOfBound)
	e.store = store.Local{Memory: e.memory}
	if e.shared {
		e.store = store.Open(s.sharedStore, store.Namespace{Name: s.name, Memory: e.memory, Report: e.storeAnswered, Log: e.logBackground, SettleOpen: e.settleOpen})
	}
	e.queues = &wait.Queues{Store: e.store, Log: e.logBackground}
}

func (e *engine) now() time.Time { return time.Unix(0, e.memory.Wall(e.memory.Now())) }

func (e *engine) log(level slog.Level, msg string, attrs ...slog.Attr) {
	if e.name != "" {
		attrs = append(attrs, slog.String("guard", e.name))
	}
	cmp.Or(e.logger, slog.Default()).LogAttrs(context.Background(), level, "weir: "+msg, attrs...)
}

// logBackground takes the errors of work that no request waits for.
func (e *engine) logBackground(err error) {
	e.backgroundLog.Do(func() { e.log(slog.LevelError, "work in the background has failed", slog.Any("error", err)) })
}

func (e *engine) warnOfBound(bound memory.Bound) {
	switch bound {
	case memory.KeyBound:
		e.keyWarning.Do(func() {
			e.log(slog.LevelWarn, "the key cap is reached, so live keys are being dropped; see core.WithMaxKeys",
				slog.Int("max_keys", e.maxKeys), slog.Int64("dropped", e.memory.Dropped()))
		})
	case memory.BacklogBound:
		e.backlogLog.Do(func() {
			e.log(slog.LevelError, "usage that the store has not confirmed was dropped from the backlog, which is at the cap of "+
				"core.WithMaxKeys, or has had no answer from a shard for an hour", slog.Int("max_keys", e.maxKeys), slog.Int64("dropped", e.memory.Dropped()))
		})
	case memory.EntryBound:
		e.entryWarning.Do(func() {
			e.log(slog.LevelWarn, "a rule's logs have reached their bound on entries, so clients may be denied early; "+
				"raise core.WithMaxKeys, or use a SlidingCounter", slog.Int("max_keys", e.maxKeys))
		})
	}
}
