package remote_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/testkit"
)

// lessor is a server that keeps leases of one unit, and has no other kind of limit.
type lessor struct {
	*server
	// losesReplies fails a decision after it is made. renewalDelay holds up renewals on their way.
	losesReplies atomic.Bool
	renewalDelay atomic.Int64

	mu     sync.Mutex
	leases map[uint64]heldLease
	marked map[uint64]bool
}

type heldLease struct {
	key    string
	lapses time.Time
}

func (s *lessor) held(key string) (units int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.leases {
		if strings.HasPrefix(l.key, key) && time.Now().Before(l.lapses) {
			units++
		}
	}
	return units
}

func (s *lessor) apply(a store.Adjustment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.Kind == store.Release {
		delete(s.leases, a.Lease)
		if a.Races {
			s.marked[a.Lease] = true
		}
	} else if !s.marked[a.Lease] {
		s.leases[a.Lease] = heldLease{string(a.Key), time.Now().Add(remote.LeaseTerm)}
	}
}

func (s *lessor) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.leases)
}

func (s *lessor) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	if err := s.begin(ctx, "decide", ops[0].Target); err != nil {
		return err
	}
	op := &ops[0]
	_, v := algo.NewSlots(op.Limit.Spec).Decide(s.held(string(op.Key)), 0, op.Request(mode.Charges()))
	r := op.Result(v, 0, mode.Charges())
	if r.Charged {
		s.apply(store.Adjustment{Target: op.Target, Lease: op.Lease})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if s.losesReplies.Load() {
		return errDown
	}
	out[0] = r
	return nil
}

func (s *lessor) Adjust(ctx context.Context, changes []store.Adjustment) (bool, error) {
	if err := s.begin(ctx, "adjust", changes[0].Target); err != nil {
		return false, err
	}
	if changes[0].Kind == store.Renew {
		time.Sleep(time.Duration(s.renewalDelay.Load()))
	}
	for _, a := range changes {
		s.apply(a)
	}
	return false, nil
}

// tenant is an instance on a lessor.
type tenant struct {
	*instance
	lessor *lessor
	// panicsIn counts down the reports until the observer panics.
	panicsIn atomic.Int64
}

// runLeases also checks that a test leaves nothing behind, and nothing running.
func runLeases(t *testing.T, policy remote.Policy, test func(*tenant)) {
	run(t, policy, func(in *instance) {
		te := &tenant{instance: in, lessor: &lessor{server: in.server, leases: map[uint64]heldLease{}, marked: map[uint64]bool{}}}
		report := func(time.Duration, error) {
			if te.panicsIn.Add(-1) == 0 {
				panic("the observer")
			}
		}
		in.memory = memory.New(nil, 10_000, nil)
		in.Store = remote.New(store.Namespace{Memory: in.memory, Report: report}, te.lessor, remote.Config{Timeout: timeout, Policy: policy})
		test(te)
		time.Sleep(time.Minute)
		in.calls()
		time.Sleep(time.Minute)
		testkit.Equal(in, "calls with no lease held", in.calls(), "")
		te.expectHeld("at the end", 0)
	})
}

func (te *tenant) slots(key string, n int64) store.Op {
	rule := store.NewRule(te.memory, key, algo.Spec{Kind: algo.InFlight, N: n, Per: int64(time.Second)}, nil)
	return store.Op{Target: store.Target{Limit: rule.Default, Key: []byte(key)}, Cost: 1}
}

func (te *tenant) take(op store.Op) (release func() error) {
	te.Helper()
	out := te.decide(op)
	testkit.Equal(te, "charged", out[0].Charged, true)
	return func() error {
		return testkit.Err(te.Adjust(te.Context(), store.Effective(store.UndoAll(nil, []store.Op{op}, out))))
	}
}

func (te *tenant) fail(err error) {
	te.server.mu.Lock()
	defer te.server.mu.Unlock()
	te.server.fails = always(err)
}

func (te *tenant) expectHeld(when string, want int64) {
	te.Helper()
	synctest.Wait()
	testkit.Equal(te, "held "+when, te.lessor.held(""), want)
}

// aRound is time for the next round of renewals to start and finish.
const aRound = 1100 * time.Millisecond

func TestLongRequestKeepsItsLease(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		op := te.slots("k", 1)
		release := te.take(op)
		for range 600 {
			time.Sleep(time.Second)
			te.expect("-", op)
		}
		testkit.NoError(te, release())
		te.expectHeld("after the release", 0)
	})
}

func TestShortRequestIsTwoCalls(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		release := te.take(te.slots("k", 1))
		time.Sleep(4500 * time.Millisecond)
		testkit.NoError(te, errors.Join(release(), release()))
		time.Sleep(time.Minute)
		testkit.Equal(te, "calls", te.calls(), "decide k, adjust k")
		testkit.Equal(te, "marks on the server", len(te.lessor.marked), 0)
	})
}

func TestRenewalsAreBatched(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		var releases []func() error
		for i := range 600 {
			releases = append(releases, te.take(te.slots("k"+strconv.Itoa(i), 1000)))
		}
		te.calls()
		time.Sleep(7 * time.Second)
		if calls := strings.Count(te.calls(), "adjust"); calls < 3 || calls > 4 { // they come due in two rounds at most
			te.Errorf("600 leases were renewed in %d calls", calls)
		}
		time.Sleep(time.Minute)
		te.expectHeld("later", 600)
		for _, release := range releases {
			testkit.NoError(te, release())
		}
	})
}

func TestLostLeaseIsPutBack(t *testing.T) {
	runLeases(t, remote.FailClosed, func(te *tenant) {
		release := te.take(te.slots("k", 1))
		te.lessor.restart()
		time.Sleep(5*time.Second + aRound)
		te.expectHeld("after a restart", 1)
		te.fail(errDown)
		time.Sleep(30 * time.Second)
		te.expectHeld("without renewals", 0)
		te.fail(nil)
		time.Sleep(aRound)
		te.expectHeld("after an outage", 1)
		testkit.NoError(te, release())
	})
}

func TestLateRenewalDoesNotUndoARelease(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		release := te.take(te.slots("k", 1))
		te.lessor.renewalDelay.Store(int64(3 * time.Second))
		time.Sleep(5*time.Second + aRound)
		testkit.NoError(te, release())
		time.Sleep(3 * time.Second)
		te.expectHeld("after the renewal", 0)
	})
}

func TestFailedReleaseIsRetriedUntilTheLeaseLapses(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		op := te.slots("k", 2)
		first, second := te.take(op), te.take(op)
		te.fail(errDown)
		testkit.Equal(te, "the error", errors.Is(first(), store.ErrUnavailable), true)
		time.Sleep(3 * time.Second)
		te.fail(nil)
		time.Sleep(aRound)
		te.expectHeld("after the outage", 1)
		te.fail(errDown) // for good
		testkit.Equal(te, "the error", errors.Is(second(), store.ErrUnavailable), true)
	})
}

func TestUnansweredLeaseIsReleased(t *testing.T) {
	for _, policy := range []remote.Policy{remote.FailOpen, remote.FailClosed} {
		runLeases(t, policy, func(te *tenant) {
			ops, out := []store.Op{te.slots("k", 2)}, make([]store.Result, 1)
			ctx, cancel := context.WithTimeout(te.Context(), time.Microsecond)
			defer cancel()
			testkit.Equal(te, "the error", te.Decide(ctx, ops, out, store.Charge), context.DeadlineExceeded)
			te.lessor.losesReplies.Store(true)
			testkit.Equal(te, "admitted", te.Decide(te.Context(), ops, out, store.Charge) == nil, policy == remote.FailOpen)
			te.expectHeld("at first", 2)
			time.Sleep(aRound)
			te.expectHeld("a round later", 0)
		})
	}
}

func TestLostReplyHoldsOneSlot(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		te.lessor.losesReplies.Store(true)
		release := te.take(te.slots("k", 5))
		time.Sleep(time.Minute)
		te.expectHeld("while it runs", 1)
		testkit.NoError(te, release())
		te.expectHeld("afterwards", 0)
	})
}

func TestSlotsCountAcrossAnOutage(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		op := te.slots("k", 2)
		before := te.take(op)
		te.fail(&remote.NotSent{Err: errDown})
		brief := te.take(op)
		te.expect("l", op)
		testkit.NoError(te, brief()) // the server never heard of it
		during := te.take(op)
		te.fail(nil)
		time.Sleep(aRound)
		te.expect("-", op)
		testkit.NoError(te, errors.Join(before(), during()))
		te.expectHeld("after the releases", 0)
		testkit.Equal(te, "keys in memory", te.memory.Keys(), 0)
	})
}

func TestDenialForLackOfSlotsIsNotRemembered(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		op := te.slots("k", 1)
		for _, outage := range []error{nil, errDown} {
			elsewhere := store.Adjustment{Target: op.Target, Lease: 1}
			te.lessor.apply(elsewhere)
			te.expect(strings.Repeat("-", 100), op)
			elsewhere.Kind = store.Release
			te.lessor.apply(elsewhere)
			te.fail(outage)
			_ = te.take(op)() // in the outage, the release is left to the rounds
			te.fail(nil)
		}
	})
}

func TestDenialOnAnotherShardReleases(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		te.server.sharded = true
		full := te.slots("b", 1)
		release := te.take(full)
		out := te.decide(te.slots("a", 1), full)
		testkit.Equal(te, "charged", out[0].Charged, false)
		testkit.Equal(te, "calls", te.calls(), "decide b, decide a, decide b, adjust a")
		te.expectHeld("after the denial", 1)
		testkit.NoError(te, release())
	})
}

func TestObserversPanicLeavesNoLease(t *testing.T) {
	for report := range int64(2) {
		runLeases(t, remote.LimitLocally, func(te *tenant) {
			te.server.sharded = true
			te.panicsIn.Store(report + 1)
			testkit.Panics(te, func() { te.decide(te.slots("a", 1), te.slots("b", 1)) }, "the observer")
			te.expectHeld("at first", report+1)
			time.Sleep(aRound)
			te.expectHeld("a round later", 0)
			testkit.Equal(te, "keys in memory", te.memory.Keys(), 0)
		})
	}
}

func TestObserversPanicDoesNotStopRenewals(t *testing.T) {
	runLeases(t, remote.LimitLocally, func(te *tenant) {
		release := te.take(te.slots("k", 1))
		te.panicsIn.Store(1)
		time.Sleep(time.Minute)
		te.expectHeld("later", 1)
		testkit.NoError(te, release())
	})
}
