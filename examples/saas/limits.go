package main

import (
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/keyfunc"
)

var (
	ip     = keyfunc.IP()
	apiKey = keyfunc.FirstOf(keyfunc.APIKey("X-API-Key"), ip)
	bursts = map[string]core.Limit{"pro": core.TokenBucket(50, time.Second, 100)}
	quotas = map[string]core.Limit{"pro": core.SlidingCounter(100_000, 24*time.Hour)}

	apiRules = []core.Rule{
		{Name: "ip", Key: ip, Limit: core.TokenBucket(100, time.Second, 200)}, // anyone can invent an API key
		{Name: "burst", Key: apiKey, Limit: core.TokenBucket(1, time.Second, 5), LimitFor: byPlan(bursts)},
		{Name: "quota", Key: apiKey, Limit: core.SlidingCounter(50, 24*time.Hour), LimitFor: byPlan(quotas)},
		{Name: "hourly", Key: apiKey, Limit: core.SlidingCounter(20, time.Hour), DryRun: true},
		{Name: "backstop", Key: keyfunc.Global(), Limit: core.FixedWindow(1000, time.Minute)},
	}
	loginRules  = core.Login{IP: ip, Account: keyfunc.Account("email")}
	geocoderCap = core.LeakyBucket(10, time.Second, 20)
)

// byPlan gives the zero Limit, which means the rule's own, to the free plan.
func byPlan(limits map[string]core.Limit) func(core.Request) core.Limit {
	return func(r core.Request) core.Limit { return limits[plans[r.Header("X-API-Key")]] }
}

type limits struct {
	api, login *core.Guard
	geocoder   *core.Limiter
}

func newLimits(opts ...core.Option) limits {
	named := func(name string) []core.Option { return append([]core.Option{core.WithName(name)}, opts...) }
	return limits{
		api:      core.NewGuard(apiRules, named("api")...),
		login:    core.NewLoginGuard(loginRules, named("login")...),
		geocoder: core.NewLimiter(geocoderCap, named("geocoder")...),
	}
}
