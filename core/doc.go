// Package core holds Weir's limits, and applies them. It knows no web framework.
//
// To protect routes, describe them to a [Guard] and give it to your framework's
// adapter, which is a package such as nethttp or gin:
//
//	api := core.NewGuard([]core.Rule{
//		{Name: "ip", Key: keyfunc.IP(), Limit: core.TokenBucket(100, time.Minute, 20)},
//		{Name: "quota", Key: keyfunc.APIKey("X-API-Key"), Limit: core.Daily(10_000, nil)},
//	})
//	handler = nethttp.Middleware(api)(handler)
//
// A [Limit] says how much is allowed, and a [Key], from package keyfunc, says whose
// allowance a request uses. A [Rule] joins the two. A request must pass all of a
// guard's rules, or it gets a 429.
//
// To limit anything else, use a [Limiter], whose keys are strings:
//
//	mails := core.NewLimiter(core.SlidingLog(3, time.Hour))
//	d, err := mails.Allow(ctx, address)
//	if err != nil || !d.Allowed {
//		return // d.RetryAfter says when to try again
//	}
//
// Making a guard or a limiter panics on a wrong configuration, and lists every problem. Nothing
// that a client sends can cause a panic. What every limit promises is in docs/limits.md.
//
// # Where to look
//
//   - To protect a login: [NewLoginGuard] and [Attempt].
//   - To charge what a request turns out to cost: [Rule.Settle] and [SetCost], or [Limiter.Reserve].
//   - To share limits between instances: [WithStore], with package redisstore or pgstore.
//   - To keep counts across a restart on one machine: [WithStore], with package sqlitestore.
//   - To show a client what it has left: [Guard.Peek].
//   - To pace your own calls to another service: [Pacer].
//   - To watch and help clients: [Observer], [Guard.Lookup] and [Guard.Unblock].
//   - To move time in a test: [WithClock].
//
// # Writing an adapter
//
// Only an adapter for another framework needs [Source], [Start], [Answer],
// [CheckMiddleware], [Identity], [Guard.BeginRequest], [SucceededRequest] and [Succeeded]. Begin with [Start], and
// see "Writing an adapter" in docs/architecture.md.
package core
