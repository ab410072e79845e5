package remote_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
)

// flood makes a request until it is denied from memory.
func (in *instance) flood(ops ...store.Op) {
	in.Helper()
	for range 100 {
		in.calls()
		if in.decide(ops...); in.calls() == "" {
			return
		}
	}
	in.Fatal("every request reached the server")
}

func TestFloodIsAnsweredFromMemoryWithTheTrueWait(t *testing.T) {
	run(t, remote.FailOpen, func(in *instance) {
		op := in.op("k", 1)
		free := time.Unix(0, in.decide(op)[0].Now).Add(time.Hour)
		var flooders sync.WaitGroup
		for range 8 {
			flooders.Go(func() {
				for range 1000 {
					if r := in.decide(op)[0]; r.Allowed || r.DecidedBy != store.ByStore || time.Duration(r.Wait) != time.Until(free) {
						t.Errorf("with %v to go, the answer is %+v", time.Until(free), r)
						return
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		flooders.Wait()
		if calls := strings.Count(in.calls(), "charge"); calls > 80 {
			t.Errorf("%d of 8,000 requests reached the server", calls)
		}
	})
}

func TestOnlyTheSameRequestIsAnsweredFromMemory(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 3)
		op.Cost = 2
		cheaper, patient, tier, otherKey := op, op, op, op
		cheaper.Cost, patient.MaxWait, otherKey.Key = 1, 1, []byte("other")
		tier.Limit = op.Limit.Rule.NewLimit(algo.Spec{Kind: algo.SlidingLog, N: 9, Per: int64(time.Hour)})
		for _, other := range [][]store.Op{{cheaper}, {patient}, {tier}, {otherKey}, {op, in.op("beside", 1)}} {
			in.flood(op)
			in.decide(other...)
			testkit.Contains(t, in.calls(), "charge")
		}
		testkit.NoError(t, in.Decide(in.Context(), []store.Op{op}, make([]store.Result, 1), store.Peek))
		testkit.Equal(t, "a peek's calls", in.calls(), "peek k")
	})
}

func TestDenialIsNotRememberedPastItsWait(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 1)
		free := time.Unix(0, in.decide(op)[0].Now).Add(time.Hour)
		time.Sleep(time.Hour - 60*time.Millisecond)
		in.flood(op)
		time.Sleep(time.Until(free))
		in.expect("+-", op)
	})
}

func TestRefundOrResetForgetsADenial(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 1)
		for _, change := range []store.Adjustment{op.Undo(&in.decide(op)[0]), {Kind: store.Reset, Target: op.Target}} {
			in.flood(op)
			testkit.NoError(t, in.adjust(change))
			in.expect("+-", op)
		}
	})
}

func TestResetElsewhereReachesAFlooderSoonAndOthersAtOnce(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 1)
		reset := func() {
			in.server.Adjust("", []store.Adjustment{{Kind: store.Reset, Target: op.Target}})
		}
		in.flood(op)
		reset()
		time.Sleep(100 * time.Millisecond)
		in.expect("+", op)
		for range 100 {
			time.Sleep(time.Second)
			in.expect("-----", op)
		}
		reset()
		in.expect("+", op)
	})
}

func TestFloodStillEarnsStrikes(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.penalised("k", 1)
		first := op.Undo(&in.decide(op)[0])
		for range 4000 {
			in.decide(op)
			time.Sleep(time.Millisecond)
		}
		in.server.Adjust("", []store.Adjustment{first}) // which leaves only the block
		if wait := time.Duration(in.decide(op)[0].Wait); wait < 2*time.Second {
			t.Errorf("after blocks of 1 s and 2 s, one of 4 s has %v left", wait)
		}
	})
}

func TestOverloadFreesNobodyWhoIsBlocked(t *testing.T) {
	for _, policy := range []remote.Policy{remote.LimitLocally, remote.FailOpen, remote.FailClosed} {
		run(t, policy, func(in *instance) {
			op := in.op("k", 1)
			in.expect("+-", op)
			in.fail(remote.ErrOverloaded)
			in.expect("lll", op)
		})
	}
}

func TestLocalCountsAreGivenBackAfterAnOutage(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("k", 9)
		in.fail(errDown)
		for i := range 500 {
			op.Key = []byte{byte(i), byte(i >> 8)}
			in.expect("L", op)
		}
		in.heal()
		time.Sleep(2 * time.Hour)
		in.expect("+++++", op)
		testkit.Equal(t, "the keys in memory", in.memory.Keys(), 1)
	})
}

func TestSlowShardsFreeNobodyWhoIsBlocked(t *testing.T) {
	run(t, remote.FailOpen, func(in *instance) {
		in.server.Sharded = true
		ops := []store.Op{in.op("a", 9), in.op("b", 9), in.op("used up", 1)}
		in.expect("+-", ops...)
		in.meet(fakeserver.Fate{There: timeout * 9 / 10, Refused: remote.ErrOverloaded})
		in.expect("lll", ops...)
	})
}
