package core

import (
	"errors"
	"os"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
)

const waysToKeepCounts = "give it core.WithStore, with package sqlitestore, pgstore or redisstore; " +
	"or core.WithMemoryStore, if each process may count alone and forget when it exits"

var errQuotaInMemory = errors.New("weir: memory forgets at each deploy, so it cannot keep a weekly or monthly quota; " + waysToKeepCounts)

// WithMemoryStore lets each process count alone, and forget when it exits. That is the default,
// but a [Weekly] or [Monthly] quota, or a guard under fiber's prefork, has to ask for it.
// [WithClock] implies it, and it changes nothing beside [WithStore].
func WithMemoryStore() Option {
	return Option{"WithMemoryStore", noFeatures, func(s *settings, _ *problems.List) { s.acceptsMemory = true }}
}

func (s *settings) inMemoryByDefault() bool {
	return s.sharedStore == nil && !s.acceptsMemory && s.clock == nil
}

// forgets reports whether a limit outlasts a deploy, and its counts would not.
func (s *settings) forgets(limit algo.Spec) bool {
	return limit.Kind == algo.Calendar && limit.Per > int64(24*time.Hour) && s.inMemoryByDefault()
}

func (s *settings) checkKept(faults *problems.List, what string, limit Limit) {
	if s.forgets(limit.spec) {
		faults.Addf("%s is %v, but memory forgets at each deploy; %s", what, limit, waysToKeepCounts)
	}
}

// checkOneProcess goes by the variables with which fiber and fasthttp start their children.
func (s *settings) checkOneProcess(faults *problems.List) {
	if s.inMemoryByDefault() && os.Getenv("FIBER_PREFORK_CHILD")+os.Getenv("FASTHTTP_PREFORK_CHILD") != "" {
		faults.Addf("under prefork, each process would admit the whole limit; %s", waysToKeepCounts)
	}
}
