package main

import (
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/keyfunc"
)

// estimate is a completion's cost in tokens, until the true one is known.
const estimate = 20

type limits struct {
	api, completions, reports, login *core.Guard
	geocoder                         *core.Limiter
}

// newLimits declares the free plan as each rule's own limit. The table has the others.
func newLimits(p plans, opts ...core.Option) limits {
	named := func(name string) []core.Option { return append([]core.Option{core.WithName(name)}, opts...) }
	ip := keyfunc.IP()
	apiKey := keyfunc.FirstOf(keyfunc.APIKey("X-API-Key"), ip)

	api := core.NewGuard([]core.Rule{
		{Name: "ip", Key: ip, Limit: core.TokenBucket(100, time.Second, 200)}, // anyone can invent an API key
		{
			Name: "requests", Key: apiKey, Limit: core.TokenBucket(60, time.Minute, 5), Plan: p.column("requests"),
			Settle: core.RefundServerErrors,
		},
		{
			Name: "monthly", Key: apiKey, Limit: core.Monthly(50, 1, nil), Plan: p.column("monthly"),
			Settle: core.RefundServerErrors, Thresholds: []int{80},
		},
		{Name: "hourly", Key: apiKey, Limit: core.SlidingCounter(20, time.Hour), DryRun: true},
		{Name: "backstop", Key: keyfunc.Global(), Limit: core.FixedWindow(1000, time.Minute)},
	}, append(named("api"), core.WithHeaders(headers.Draft11, headers.EveryRule))...)
	api.Observe(core.Observer{Threshold: p.warn})

	return limits{
		api: api,
		completions: api.With(core.Rule{
			Name: "tokens", Key: apiKey, Limit: core.SlidingCounter(100, time.Minute), Plan: p.column("tokens"),
			Settle: core.RefundServerErrors, Cost: func(core.Request) int { return estimate },
		}),
		reports:  api.With(core.Rule{Name: "reports", Key: apiKey, Limit: core.InFlightQueue(1, 2), Plan: p.column("reports")}),
		login:    core.NewLoginGuard(core.Login{IP: ip, Account: keyfunc.Account("email")}, named("login")...),
		geocoder: core.NewLimiter(core.LeakyBucket(10, time.Second, 20), named("geocoder")...),
	}
}
