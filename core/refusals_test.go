package core_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
	"github.com/weir-go/weir/nethttp/admin"
)

func TestPenaltyNeedsAKeyThatNamesAClient(t *testing.T) {
	penalty := core.Penalty{Block: time.Minute, Max: time.Hour, Forgive: time.Hour}
	rule := func(key core.Key) core.Rule {
		return core.Rule{Name: "strict", Key: key, Limit: core.SlidingLog(1, time.Hour), Penalty: penalty}
	}
	api := core.NewGuard([]core.Rule{hourlyByIP("ip", 9)})
	for _, key := range []core.Key{
		keyfunc.Global(), keyfunc.Route(), keyfunc.Join(keyfunc.Global(), keyfunc.Method()), keyfunc.FirstOf(keyfunc.Bearer(), keyfunc.Global()),
	} {
		testkit.Panics(t, func() { core.NewGuard([]core.Rule{rule(key)}) }, "block everybody", "keyfunc.IP")
		testkit.Panics(t, func() { api.With(rule(key)) }, "block everybody")
		testkit.Panics(t, func() { core.NewLoginGuard(core.Login{IP: key, Penalty: penalty}) }, "block everybody")
	}
	testkit.Equal(t, "admitted", testkit.Admits(api.With(rule(keyfunc.Join(keyfunc.Method(), keyfunc.IP()))), 2, testkit.Get(ann)), 1)
}

func TestOnlyStatusNeedsStatuses(t *testing.T) {
	for _, codes := range [][]int{nil, {404, 5}, {4040}} {
		testkit.Panics(t, func() { core.OnlyStatus(codes...) }, "such as 404")
	}
}

func TestZeroGuardsAndLimitersAreRefused(t *testing.T) {
	testkit.Panics(t, func() { new(core.Guard).With(hourlyByIP("ip", 1)) }, "core.NewGuard")
	testkit.Panics(t, func() { core.NewPacer(new(core.Limiter)) }, "core.NewLimiter")
	testkit.Panics(t, func() { nethttp.Transport(new(core.Limiter), nil) }, "core.NewLimiter")
	testkit.Panics(t, func() { admin.New(nil, new(core.Guard), new(core.Limiter)) }, "guard 1 is nil or zero", "guard 2")
	testkit.Panics(t, func() { core.NewLimiter(core.Unlimited(), core.WithStore(new(pgstore.Store))) }, "zero store")
}

func TestClockBesideAStoreIsRefused(t *testing.T) {
	opts := []core.Option{core.WithClock(time.Now), core.WithStore(pgstore.New(new(sql.DB))), core.WithName("api")}
	testkit.Panics(t, func() { core.NewLimiter(core.SlidingLog(1, time.Hour), opts...) }, "leave out WithStore")
	testkit.Panics(t, func() { core.NewGuard([]core.Rule{hourlyByIP("ip", 1)}, opts...) }, "leave out WithStore")
	testkit.Panics(t, func() { core.NewLoginGuard(core.Login{IP: keyfunc.IP()}, opts...) }, "leave out WithStore")
}
