package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/testkit"
)

const timeout = 100 * time.Millisecond

// server is a backend on a memory of its own, which can fail or hang.
type server struct {
	store.Local
	sharded bool

	mu     sync.Mutex
	limits map[*store.Limit]*store.Limit
	// fails picks the calls that fail, by their first key.
	fails func(key string) error
	hangs bool
	calls []string
}

func (s *server) Sharded() bool { return s.sharded }

func (s *server) begin(ctx context.Context, what string, first store.Target) error {
	s.mu.Lock()
	s.calls = append(s.calls, what+" "+string(first.Key))
	fails, hangs := s.fails, s.hangs
	s.mu.Unlock()
	if hangs {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(timeout):
			return errDown
		}
	}
	if time.Sleep(time.Millisecond); fails != nil {
		return fails(string(first.Key))
	}
	return nil
}

// own is the server's copy of a limit, whose state is not the instance's.
func (s *server) own(l *store.Limit) *store.Limit {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limits[l] == nil {
		s.limits[l] = store.NewRule(s.Memory, l.Rule.Name, l.Spec, l.Rule.Penalty).Default
	}
	return s.limits[l]
}

func (s *server) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	err := s.begin(ctx, [...]string{store.Peek: "peek", store.StrikeOnly: "strike", store.ChargeOnly: "charge only", store.Charge: "charge"}[mode], ops[0].Target)
	if err != nil && !errors.Is(err, store.ErrUnreadable) {
		return err
	}
	ops = append([]store.Op(nil), ops...)
	for i := range ops {
		ops[i].Limit = s.own(ops[i].Limit)
	}
	_ = s.Local.Decide(ctx, ops, out, mode)
	for i := range out {
		if !out[i].Allowed {
			out[i].BlockedFor = out[i].Wait
		}
	}
	return err
}

func (s *server) Adjust(ctx context.Context, changes []store.Adjustment) (bool, error) {
	if err := s.begin(ctx, "adjust", changes[0].Target); err != nil {
		return false, err
	}
	changes = append([]store.Adjustment(nil), changes...)
	for i := range changes {
		changes[i].Limit = s.own(changes[i].Limit)
	}
	return s.Local.Adjust(ctx, changes)
}

var errDown = remote.Unavailable(errors.New("down"))

func always(err error) func(string) error { return func(string) error { return err } }

// instance is a store on a fake server, in a bubble of fake time.
type instance struct {
	*testing.T
	store.Store
	server  *server
	memory  *memory.Memory
	reports []string
}

func run(t *testing.T, policy remote.Policy, test func(*instance)) {
	synctest.Test(t, func(t *testing.T) {
		in := &instance{T: t, memory: memory.New(nil, 1000, func(memory.Bound) {})}
		in.server = &server{Local: store.Local{Memory: memory.New(nil, 1000, nil)}, limits: map[*store.Limit]*store.Limit{}}
		report := func(latency time.Duration, err error) {
			in.server.mu.Lock()
			defer in.server.mu.Unlock()
			in.reports = append(in.reports, fmt.Sprint(latency, " ", err))
		}
		in.Store = remote.New(store.Namespace{Memory: in.memory, Report: report}, in.server, remote.Config{Timeout: timeout, Policy: policy})
		test(in)
	})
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
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	calls := strings.Join(in.server.calls, ", ")
	in.server.calls = nil
	return calls
}

// penalised is like op, with blocks that start at a second.
func (in *instance) penalised(key string, n int64) store.Op {
	op := in.op(key, n)
	op.Limit = store.NewRule(in.memory, key, op.Limit.Spec, &algo.Penalty{First: 1e9, Max: 1e12, Forgive: 1e12}).Default
	return op
}
