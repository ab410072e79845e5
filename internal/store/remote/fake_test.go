package remote_test

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
)

const timeout = 100 * time.Millisecond

var errDown = errors.New("down")

// instance is a store on a fake server, in a bubble of fake time.
type instance struct {
	*testing.T
	store.Store
	server *fakeserver.Server
	link   *fakeserver.Link
	memory *memory.Memory
	// panicsIn counts down the reports until the observer panics.
	panicsIn atomic.Int64

	mu            sync.Mutex
	network       func(fakeserver.Call) fakeserver.Fate
	sent, reports []string
	logged        []error
}

func run(t *testing.T, policy remote.Policy, test func(*instance)) {
	synctest.Test(t, func(t *testing.T) {
		in := &instance{T: t, server: new(fakeserver.Server), memory: memory.New(nil, 1000, func(memory.Bound) {})}
		in.link = in.server.Connect(remote.Config{Timeout: timeout, Policy: policy}, in.fate)
		in.Store = store.Open(in.link, store.Namespace{Memory: in.memory, Report: in.report, Log: in.log, SettleOpen: func(context.Context) int { return 0 }})
		test(in)
		in.heal()
		time.Sleep(time.Minute) // for calls that are still on their way
	})
}

func (in *instance) fate(call fakeserver.Call) (fate fakeserver.Fate) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if call.What != "probe" {
		in.sent = append(in.sent, call.What+" "+call.Key)
	}
	if in.network != nil {
		fate = in.network(call)
	}
	fate.There += time.Millisecond
	return fate
}

func (in *instance) report(latency time.Duration, err error) {
	if in.panicsIn.Add(-1) == 0 {
		panic("the observer")
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reports = append(in.reports, fmt.Sprint(latency, " ", err))
}

func (in *instance) log(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.logged = append(in.logged, err)
}

func (in *instance) setNetwork(network func(fakeserver.Call) fakeserver.Fate) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.network = network
}

// meet gives every call but a probe a fate, so that errors do not open the breaker.
func (in *instance) meet(fate fakeserver.Fate) {
	in.setNetwork(func(call fakeserver.Call) fakeserver.Fate {
		if call.What == "probe" {
			return fakeserver.Fate{}
		}
		return fate
	})
}

func (in *instance) fail(err error) { in.meet(fakeserver.Fate{Refused: err}) }
func (in *instance) heal()          { in.setNetwork(nil) }

// hang makes the server silent, to probes too.
func (in *instance) hang() {
	in.setNetwork(func(fakeserver.Call) fakeserver.Fate {
		return fakeserver.Fate{There: 3 * time.Second, LosesRequest: true}
	})
}

func (in *instance) adjust(changes ...store.Adjustment) error {
	return testkit.Err(in.Adjust(in.Context(), changes))
}

// op has a rule of its own, of n an hour.
func (in *instance) op(key string, n int64) store.Op {
	rule := store.NewTieredRule(in.memory, key, algo.Spec{Kind: algo.SlidingLog, N: n, Per: int64(time.Hour)}, nil)
	return store.Op{Target: store.Target{Limit: rule.Default, Key: []byte(key)}, Cost: 1}
}

func (in *instance) decide(ops ...store.Op) []store.Result {
	in.Helper()
	out := make([]store.Result, len(ops))
	testkit.NoError(in, in.Decide(in.Context(), ops, out, store.Charge))
	return out
}

// expect writes a request as + or -, or as L or l if the server did not decide it.
func (in *instance) expect(want string, ops ...store.Op) {
	in.Helper()
	got := ""
	for range want {
		out := in.decide(ops...)
		got += map[[2]bool]string{{true, true}: "+", {false, true}: "-", {true, false}: "L", {false, false}: "l"}[[2]bool{store.Admitted(ops, out), out[0].DecidedBy == store.ByStore}]
	}
	testkit.Equal(in, "the requests", got, want)
}

// calls returns the server's calls since it was last asked.
func (in *instance) calls() string {
	synctest.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	calls := strings.Join(in.sent, ", ")
	in.sent = nil
	return calls
}

// penalised is like op, with blocks that start at a second.
func (in *instance) penalised(key string, n int64) store.Op {
	op := in.op(key, n)
	op.Limit = store.NewRule(in.memory, key, op.Limit.Spec, &algo.Penalty{First: 1e9, Max: 1e12, Forgive: 1e12}).Default
	return op
}
