package wait_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
)

// server is a shared store that runs in a synctest bubble.
type server struct {
	fakeserver.Server
	roundTrip time.Duration
	// capacity, if set, is how many calls it can have at once. Others fail.
	capacity      int64
	calls, active atomic.Int64
}

func newServer(roundTrip time.Duration) *server { return &server{roundTrip: roundTrip} }

// options makes a limiter or guard one of the server's instances. A nil server is memory.
func (s *server) options() []core.Option {
	if s == nil {
		return nil
	}
	return []core.Option{core.WithName("fleet"), core.WithStore(s.Connect(remote.Config{Timeout: time.Second, Policy: remote.FailOpen}, s.fate))}
}

func (s *server) fate(fakeserver.Call) fakeserver.Fate {
	s.calls.Add(1)
	if s.active.Add(1) > s.capacity && s.capacity > 0 {
		s.active.Add(-1)
		return fakeserver.Fate{Refused: remote.ErrOverloaded}
	}
	time.AfterFunc(s.roundTrip-1, func() { s.active.Add(-1) })
	return fakeserver.Fate{There: s.roundTrip / 2, Back: s.roundTrip / 2}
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
		stopped := testkit.WithStoreClock(func() time.Time { return testkit.Epoch })
		l := core.NewLimiter(core.SlidingLog(1, time.Second), append(newServer(0).options(), stopped)...)
		for i := range 100 {
			testkit.Equal(t, "allowed during the flood", allowed(t, l), i == 0)
		}
		time.Sleep(time.Second)
		testkit.Equal(t, "allowed a second later", allowed(t, l), true)
	})
}
