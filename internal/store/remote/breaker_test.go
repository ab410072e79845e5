package remote_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
)

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestSilenceOpensTheBreakerUntilAProbeIsAnswered(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 99)
		in.hang()
		testkit.Equal(in, "the first wait", timed(func() { in.expect("L", op) }), timeout)
		time.Sleep(10 * time.Second)
		testkit.Equal(in, "later waits", timed(func() { in.expect("LLL", op) }), 0)
		testkit.Equal(in, "the calls", in.calls(), "charge k")
		in.heal()
		time.Sleep(time.Second)
		testkit.Equal(in, "degraded", in.Degraded(), false)
		in.expect("+", op)
	})
}

func TestErrorOpensTheBreakerOnlyIfAProbeFailsOrItIsADials(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 99)
		sentOfTwo := func() int {
			in.expect("L", op)
			time.Sleep(10 * time.Millisecond)
			in.expect("L", op)
			return strings.Count(in.calls(), "charge")
		}
		in.fail(errDown)
		testkit.Equal(in, "sent while probes succeed", sentOfTwo(), 2)
		time.Sleep(time.Second)
		in.setNetwork(func(fakeserver.Call) fakeserver.Fate { return fakeserver.Fate{Refused: errDown} })
		testkit.Equal(in, "sent while probes fail", sentOfTwo(), 1)
		in.heal()
		time.Sleep(time.Second)
		in.fail(&net.OpError{Op: "dial", Err: errDown})
		in.expect("LL", op)
		testkit.Equal(in, "sent after a dial has failed", in.calls(), "charge k")
	})
}

func TestTimeoutAmongAnswersIsNoOutage(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		slow, quick := in.op("slow", 9), in.op("quick", 9)
		in.setNetwork(func(call fakeserver.Call) fakeserver.Fate {
			return fakeserver.Fate{Back: map[string]time.Duration{"slow": time.Second}[call.Key]}
		})
		time.AfterFunc(timeout/2, func() { in.expect("+", quick) })
		in.expect("L", slow)
		in.expect("+", quick)
	})
}

func TestCallersWhoLeaveDoNotHideAnOutage(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 9)
		in.hang()
		ctx, cancel := context.WithTimeout(in.Context(), timeout/2)
		defer cancel()
		testkit.Equal(in, "the error", in.Decide(ctx, []store.Op{op}, make([]store.Result, 1), store.Charge), context.DeadlineExceeded)
		testkit.Equal(in, "reports", len(in.reports), 0)
		time.Sleep(timeout)
		testkit.Equal(in, "the next wait", timed(func() { in.expect("L", op) }), 0)
	})
}

func TestEveryKindOfCallPassesTheBreaker(t *testing.T) {
	run(t, remote.FailClosed, func(in *instance) {
		op := in.op("k", 9)
		failAtOnce := func(ctx context.Context, want error) {
			for name, call := range map[string]func() error{
				"Decide": func() error { return in.Decide(ctx, []store.Op{op}, make([]store.Result, 1), store.Peek) },
				"Adjust": func() error {
					return testkit.Err(in.Adjust(ctx, []store.Adjustment{{Target: op.Target, Kind: store.Reset}}))
				},
				"Tiers":        func() error { _, _, err := in.Tiers(ctx, op.Target); return err },
				"PeekMembers":  func() error { return testkit.Err(in.PeekMembers(ctx, op)) },
				"ResetMembers": func() error { return in.ResetMembers(ctx, op.Target) },
			} {
				took := timed(func() { testkit.Equal(in, name+" fails", errors.Is(call(), want), true) })
				testkit.Equal(in, name+"'s wait", took, 0)
			}
		}
		in.hang()
		canceled, cancel := context.WithCancel(in.Context())
		cancel()
		failAtOnce(canceled, context.Canceled)
		_, _, _ = in.Tiers(in.Context(), op.Target) // which opens it
		failAtOnce(in.Context(), store.ErrUnavailable)
	})
}

func TestEachCallIsReported(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 9)
		in.expect("+", op)
		in.fail(&net.OpError{Op: "dial", Err: errDown})
		in.expect("LL", op)
		testkit.Equal(in, "the reports", strings.Join(in.reports, ", "),
			"1ms <nil>, 1ms weir: the store is unavailable: dial: down, 0s weir: the store is unavailable: dial: down")
	})
}
