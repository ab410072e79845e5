package redisstore_test

import (
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestAWaiterTakesASlotThatAnInstanceWithNoQueueFrees(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, redistest.Redis)
	reserve := func(limit core.Limit) *core.Reservation {
		s := redisstore.New(server.Client(), redisstore.WithTimeout(time.Minute))
		r, err := core.NewLimiter(limit, core.WithStore(s), core.WithName("slots")).Reserve(t.Context(), "k", 1)
		testkit.NoError(t, err)
		return r
	}
	first, releasing := reserve(core.InFlight(1)), make(chan struct{}, 1)
	time.AfterFunc(200*time.Millisecond, func() {
		releasing <- struct{}{}
		_ = first.Release(t.Context())
	})
	second := reserve(core.InFlightQueue(1, 1))
	testkit.Equal(t, "allowed, after the release", second.Allowed && len(releasing) == 1, true)
	testkit.NoError(t, second.Release(t.Context()))
}
