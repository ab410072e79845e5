package remote_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestOutageKeepsABlockedKeyBlockedUntilItsTime(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		blocked, fresh := in.op("blocked", 1), in.op("fresh", 2)
		in.expect("+-", blocked)
		in.fail(errDown)
		in.expect("lll", fresh, blocked)
		in.expect("LLl", fresh)
		time.Sleep(time.Hour)
		in.expect("Ll", blocked)
	})
}

func TestOtherPolicies(t *testing.T) {
	run(t, remote.FailOpen, func(in *instance) {
		in.fail(errDown)
		in.expect("LLL", in.op("k", 1))
	})
	run(t, remote.FailClosed, func(in *instance) {
		in.fail(errDown)
		op := in.op("k", 1)
		err := in.Decide(in.Context(), []store.Op{op}, make([]store.Result, 1), store.Charge)
		testkit.Equal(in, "unavailable", errors.Is(err, store.ErrUnavailable), true)
		op.Optional = true
		in.expect("LL", op)
	})
}

func TestRefundGoesToWhoeverWasCharged(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 2)
		onServer := op.Undo(&in.decide(op)[0])
		in.fail(errDown)
		local := op.Undo(&in.decide(op)[0])
		in.calls()
		testkit.NoError(in, in.adjust(local))
		testkit.Equal(in, "the calls", in.calls(), "")
		in.expect("Ll", op)
		in.heal()
		in.expect("+-", op)
		testkit.NoError(in, in.adjust(onServer))
		in.expect("+-", op)
	})
}

func TestResetClearsTheServerAndMemoryOrNeither(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 1)
		reset := []store.Adjustment{{Kind: store.Reset, Target: op.Target}}
		in.fail(errDown)
		in.expect("Ll", op)
		testkit.Equal(in, "unavailable", errors.Is(testkit.Err(in.Adjust(in.Context(), reset)), store.ErrUnavailable), true)
		in.expect("l", op)
		in.heal()
		in.expect("+-", op)
		testkit.NoError(in, testkit.Err(in.Adjust(in.Context(), reset)))
		in.fail(errDown)
		in.expect("Ll", op)
	})
}

func TestShardsAreChargedInTurnAndRefunded(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		in.server.Sharded = true
		all, own, beside := in.op("all", 1), in.op("own", 2), in.op("beside", 9)
		all.Scope, beside.Colocate = keys.AllClients, own.Key
		in.expect("+-", all, own, beside)
		testkit.Equal(in, "the calls", in.calls(), "charge own, charge all, charge own, charge all, adjust own")
		in.expect("+-", own)
		in.calls()
		in.expect("-", all, own)
		testkit.Equal(in, "a blocked client's calls", in.calls(), "charge own, strike all")
	})
}

func TestShardThatFailsClosedRefundsTheOthers(t *testing.T) {
	run(t, remote.FailClosed, func(in *instance) {
		in.server.Sharded = true
		in.setNetwork(func(call fakeserver.Call) fakeserver.Fate {
			return fakeserver.Fate{Refused: map[string]error{"charge b": errDown}[call.What+" "+call.Key]}
		})
		a := in.op("a", 1)
		err := in.Decide(in.Context(), []store.Op{a, in.op("b", 1)}, make([]store.Result, 2), store.Charge)
		testkit.Equal(in, "unavailable", errors.Is(err, store.ErrUnavailable), true)
		in.expect("+-", a)
	})
}

func TestSlowShardsShareOneTimeoutAndAHalf(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		in.server.Sharded = true
		in.meet(fakeserver.Fate{There: timeout * 9 / 10, Refused: errDown})
		start := time.Now()
		in.expect("L", in.op("a", 1), in.op("b", 1), in.op("c", 1), in.op("d", 1))
		testkit.Equal(in, "the time", time.Since(start), timeout*3/2)
	})
}

func TestShardsShareTheTimeForOneHandshake(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		in.server.Sharded = true
		in.meet(fakeserver.Fate{There: timeout * 12 / 10, Refused: errDown, Handshake: true})
		took := timed(func() { in.expect("L", in.op("a", 1), in.op("b", 1), in.op("c", 1), in.op("d", 1)) })
		testkit.Equal(in, "the time", took, timeout*7/2)
	})
}

func TestShardsThatCannotBeRefundedExactlyAreChargedLast(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		in.server.Sharded = true
		all, ip, pair, dry := in.op("all", 2), in.penalised("ip", 9), in.penalised("pair", 1), in.op("dry", 9)
		all.Scope, dry.Optional = keys.AllClients, true
		in.expect("+", dry, all, ip, pair)
		testkit.Equal(in, "the calls", in.calls(), "strike ip, strike pair, charge all, charge only ip, charge pair, charge dry")
		in.expect("-", all, pair)
		testkit.Equal(in, "a blocked client's calls", in.calls(), "strike pair, strike all")
		in.expect("+", all)
		in.calls()
		in.expect("-", all, ip)
		testkit.Equal(in, "the calls when all is used up", in.calls(), "strike ip, charge all")
	})
}

func TestOutageKeepsAKeyBlockedInEveryTier(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		free := in.op("k", 1)
		paid := free
		paid.Limit = free.Limit.Rule.NewLimit(algo.Spec{Kind: algo.SlidingLog, N: 2, Per: int64(time.Minute)})
		in.expect("+-", free)
		in.expect("++-", paid)
		in.fail(errDown)
		in.expect("l", free)
		in.expect("l", paid)
	})
}

func TestOutageKnowsATierThatIsMadeAgain(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		own := in.op("k", 1)
		on := func(n int64) store.Op {
			op := own
			op.Limit = own.Limit.Rule.NewLimit(algo.Spec{Kind: algo.TokenBucket, N: n, Per: int64(time.Hour), Size: n})
			return op
		}
		testkit.Equal(t, "the ID", on(2).Limit.ID, on(2).Limit.ID)
		in.expect("++-", on(2))
		in.fail(errDown)
		in.expect("l", on(2))
		in.expect("LL", on(3))
		in.expect("Ll", on(3))
		all, last, _ := in.Tiers(in.Context(), own.Target)
		testkit.Equal(t, "the tiers", fmt.Sprint(all, last), fmt.Sprint([]algo.Spec{on(3).Limit.Spec, on(2).Limit.Spec}, on(3).Limit.Spec))
	})
}
