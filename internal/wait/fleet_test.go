package wait_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/testkit"
)

// server is a shared store that runs in a synctest bubble.
type server struct {
	store.Local
	roundTrip time.Duration
	// capacity, if set, is how many calls it can have at once. Others fail.
	capacity      int64
	calls, active atomic.Int64
	limits        sync.Map // of *store.Limit by rule name
}

func newServer(roundTrip time.Duration) *server {
	return &server{Local: store.Local{Memory: memory.New(time.Now, 1000, func(memory.Bound) {})}, roundTrip: roundTrip}
}

// options makes a limiter or guard one of the server's instances. A nil server is memory.
func (s *server) options() []core.Option {
	if s == nil {
		return nil
	}
	return []core.Option{core.WithName("fleet"), core.WithStore(store.NewSeal(func(ns store.Namespace) store.Store {
		return remote.New(ns, s, remote.Config{Timeout: time.Second, Policy: remote.FailOpen})
	}))}
}

func (s *server) Sharded() bool { return false }

func (s *server) own(l *store.Limit) *store.Limit {
	own, ok := s.limits.Load(l.Rule.Name)
	if !ok {
		own, _ = s.limits.LoadOrStore(l.Rule.Name, store.NewRule(s.Memory, l.Rule.Name, l.Spec, nil).Default)
	}
	return own.(*store.Limit)
}

func (s *server) call(f func() error) error {
	s.calls.Add(1)
	defer s.active.Add(-1)
	if s.active.Add(1) > s.capacity && s.capacity > 0 {
		return remote.Unavailable(errors.New("overloaded"))
	}
	time.Sleep(s.roundTrip / 2)
	defer time.Sleep(s.roundTrip / 2)
	return f()
}

func (s *server) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	own := append([]store.Op(nil), ops...)
	for i := range own {
		own[i].Limit = s.own(own[i].Limit)
	}
	return s.call(func() error { return s.Local.Decide(ctx, own, out, mode) })
}

func (s *server) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, err error) {
	for i := range changes {
		defer func(l *store.Limit) { changes[i].Limit = l }(changes[i].Limit)
		changes[i].Limit = s.own(changes[i].Limit)
	}
	err = s.call(func() (err error) {
		missed, err = s.Local.Adjust(ctx, changes)
		return err
	})
	return missed, err
}

const ann = "203.0.113.7"

func allowed(t *testing.T, l *core.Limiter) bool {
	d, err := l.Allow(t.Context(), "k")
	testkit.NoError(t, err)
	return d.Allowed
}

// waitFunc waits for a cost on one instance, and reports whether it was admitted.
type waitFunc func(ctx context.Context, cost int) bool

func TestFloodEndsOnTheStoresClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := core.WithClock(func() time.Time { return testkit.Epoch })
		l := core.NewLimiter(core.SlidingLog(1, time.Second), append(newServer(0).options(), stopped)...)
		for i := range 100 {
			testkit.Equal(t, "allowed during the flood", allowed(t, l), i == 0)
		}
		time.Sleep(time.Second)
		testkit.Equal(t, "allowed a second later", allowed(t, l), true)
	})
}
