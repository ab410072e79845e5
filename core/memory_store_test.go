package core_test

import (
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestMonthlyQuotaInMemoryMustBeAskedFor(t *testing.T) {
	monthly, daily := core.Monthly(100, 1, nil), core.Daily(100, nil)
	rule := func(name string, limit core.Limit) core.Rule {
		return core.Rule{Name: name, Key: keyfunc.IP(), Limit: limit}
	}
	for _, build := range []func(core.Limit, ...core.Option){
		func(l core.Limit, opts ...core.Option) { core.NewLimiter(l, opts...) },
		func(l core.Limit, opts ...core.Option) { core.NewGuard([]core.Rule{rule("quota", l)}, opts...) },
		func(l core.Limit, opts ...core.Option) {
			core.NewGuard([]core.Rule{rule("day", daily)}, opts...).With(rule("quota", l))
		},
		func(l core.Limit, opts ...core.Option) {
			core.NewLoginGuard(core.Login{IP: keyfunc.IP(), InARow: l}, opts...)
		},
	} {
		testkit.Panics(t, func() { build(monthly) }, "100/month", "core.WithStore", "sqlitestore", "core.WithMemoryStore")
		build(monthly, core.WithMemoryStore())
		build(monthly, core.WithClock(time.Now))
		testkit.Panics(t, func() { build(core.Weekly(100, time.Monday, nil)) }, "100/week calendar", "core.WithStore")
		build(daily)
	}
}

func TestMonthlyQuotaFromAFunctionIsALogged500InMemory(t *testing.T) {
	monthly, log := core.Monthly(100, 1, nil), new(testkit.Log)
	rules := []core.Rule{{Name: "plan", Key: keyfunc.IP(), Limit: core.Daily(1, nil), LimitFor: func(core.Request) core.Limit { return monthly }}}
	login := core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIPFor: func(netip.Addr) core.Limit { return monthly }}
	for want, option := range map[int]core.Option{http.StatusInternalServerError: core.WithLogger(log.Logger()), http.StatusOK: core.WithMemoryStore()} {
		for _, g := range []*core.Guard{core.NewGuard(rules, option), core.NewLoginGuard(login, option)} {
			testkit.Equal(t, "the status", testkit.Send(g, testkit.Attempt("203.0.113.7", "ann")).Code, want)
		}
	}
	testkit.Contains(t, log.String(), "rule=plan", "rule=ip", "core.WithMemoryStore")
}

func TestGuardInMemoryUnderPreforkMustBeAskedFor(t *testing.T) {
	rules := []core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(10, time.Minute)}}
	for _, variable := range []string{"FIBER_PREFORK_CHILD", "FASTHTTP_PREFORK_CHILD"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "1")
			testkit.Panics(t, func() { core.NewGuard(rules) }, "prefork", "core.WithStore", "core.WithMemoryStore")
			testkit.Panics(t, func() { core.NewLoginGuard(core.Login{IP: keyfunc.IP()}) }, "prefork")
			core.NewGuard(rules, core.WithMemoryStore())
		})
	}
}
