package redisstore_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

type requestID struct{}

// beforeCommand is a hook that sees each command's context.
type beforeCommand func(context.Context, redis.Cmder)

func (beforeCommand) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f beforeCommand) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			f(ctx, cmd)
		}
		return next(ctx, cmds)
	}
}

func (f beforeCommand) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f(ctx, cmd)
		return next(ctx, cmd)
	}
}

// hooked returns the option for a store whose commands pass f. They all go to one server.
func hooked(t *testing.T, f beforeCommand) core.Option {
	client := redistest.Start(t, redistest.Redis).Client()
	client.AddHook(f)
	return core.WithStore(redisstore.New(client, patient, redisstore.WithSharding(false)))
}

// keysOf is how many keys a run of the script has, or zero for another command.
func keysOf(cmd redis.Cmder) int {
	if cmd.Name() != "evalsha" {
		return 0
	}
	return cmd.Args()[2].(int)
}

func TestOnlyARoundTripForOneRequestHasItsValues(t *testing.T) {
	var alone, shared atomic.Int64
	l := core.NewLimiter(core.FixedWindow(1000, time.Hour), freshName(), hooked(t, func(ctx context.Context, cmd redis.Cmder) {
		switch id, _ := ctx.Value(requestID{}).(int); {
		case keysOf(cmd) > 1:
			shared.Add(1)
			testkit.Equal(t, "a shared round trip's value", id, 0)
		case id > 0:
			alone.Add(1)
		}
		time.Sleep(5 * time.Millisecond) // so that callers gather
	}))
	allow := func(i int) bool {
		d, err := l.Allow(context.WithValue(t.Context(), requestID{}, i+1), "k")
		return err == nil && d.Allowed
	}
	allow(0)
	alone.Store(0)
	for i := range 3 {
		allow(i)
	}
	testkit.Equal(t, "round trips with a value", alone.Load(), 3)
	testkit.Equal(t, "admitted", testkit.CountParallel(200, allow), 200)
	testkit.Equal(t, "some were shared", shared.Load() > 0, true)
}

func TestSettlingAndUnblockingCarryValues(t *testing.T) {
	var seen sync.Map
	store := hooked(t, func(ctx context.Context, cmd redis.Cmder) {
		if id, ok := ctx.Value(requestID{}).(string); ok {
			seen.Store(id+" "+cmd.Name(), true)
		}
	})
	as := func(id string) context.Context { return context.WithValue(t.Context(), requestID{}, id) }
	r, err := core.NewLimiter(core.FixedWindow(9, time.Hour), freshName(), store).Reserve(as("reserve"), "k", 5)
	testkit.NoError(t, err)
	testkit.NoError(t, r.Settle(as("settle"), 2))
	login := core.NewLoginGuard(core.Login{IP: keyfunc.IP()}, freshName(), store)
	testkit.NoError(t, login.Unblock(as("login"), core.Client{Account: "ann"}))
	tiered := core.NewGuard([]core.Rule{{
		Name: "plan", Key: keyfunc.IP(), Limit: core.FixedWindow(9, time.Hour), LimitFor: func(core.Request) core.Limit { return core.Limit{} },
	}}, freshName(), store)
	testkit.NoError(t, tiered.Unblock(as("tiers"), core.Client{Address: ann}))
	for _, want := range []string{"reserve evalsha", "settle evalsha", "login zrange", "login evalsha", "tiers smembers"} {
		_, ok := seen.Load(want)
		testkit.Equal(t, want, ok, true)
	}
}

func TestRoundTripOutlastsItsCallerAndLetsGoOfItsContext(t *testing.T) {
	sent, left := make(chan context.Context), make(chan struct{})
	defer close(left)
	l := core.NewLimiter(core.FixedWindow(9, time.Hour), freshName(), hooked(t, func(ctx context.Context, _ redis.Cmder) {
		if ctx.Value(requestID{}) != nil {
			sent <- ctx
			<-left
		}
	}))
	deadline := time.Now().Add(20 * time.Second)
	ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), requestID{}, 1), deadline)
	returned := make(chan error)
	go func() {
		_, err := l.Peek(ctx, "k")
		returned <- err
	}()
	roundTrip := <-sent
	cancel()
	testkit.Equal(t, "the caller was canceled", errors.Is(<-returned, context.Canceled), true)
	own, _ := roundTrip.Deadline()
	testkit.Equal(t, "the round trip has the caller's deadline", own.Equal(deadline), false)
	testkit.NoError(t, errors.Join(roundTrip.Err(), context.Cause(roundTrip)))
	testkit.Equal(t, "the value once the caller has left", roundTrip.Value(requestID{}), nil)
}
