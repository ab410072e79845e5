package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func (b *bench) lookup(g *core.Guard, client core.Client) string {
	b.Helper()
	standings, err := g.Lookup(b.Context(), client)
	testkit.NoError(b, err)
	var lines []string
	for _, s := range standings {
		lines = append(lines, fmt.Sprintf("%s %d/%d", s.Rule, s.Decision.Remaining, s.Decision.Limit))
	}
	return strings.Join(lines, ", ")
}

var support = []test{
	{"an address is found as it is typed, and Global is left alone", func(b *bench) {
		ip := keyfunc.IP()
		g := b.guard(
			penalised(core.SlidingLog(2, time.Hour)),
			core.Rule{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(9, time.Hour)},
			core.Rule{Name: "either", Key: keyfunc.FirstOf(keyfunc.Bearer(), ip), Limit: core.FixedWindow(9, time.Hour)},
			core.Rule{Name: "all", Key: keyfunc.Global(), Limit: core.FixedWindow(3, time.Hour)},
		)
		testkit.Admits(g, 3, testkit.Get("2001:db8::1"))
		for _, typed := range []string{" 2001:DB8::2 ", "[2001:db8::1]:443", "2001:db8::/64"} {
			testkit.Equal(b, typed, b.lookup(g, core.Client{Address: typed}), "ip 0/2, key 7/9, either 7/9")
		}
		testkit.NoError(b, g.Unblock(b.Context(), core.Client{Address: "2001:db8::1"}))
		testkit.Equal(b, "afterwards", b.lookup(g, core.Client{Address: "2001:db8::1"}), "ip 2/2, either 9/9")
		testkit.Equal(b, "admitted", testkit.Admits(g, 3, testkit.Get("2001:db8::1")), 1)
	}},
	{"Unblock lifts blocks, and leaves a quota unless UnblockRules names it", func(b *bench) {
		month := core.Rule{Name: "month", Key: keyfunc.IP(), Limit: core.Monthly(1000, 1, nil), Cost: costInHeader}
		month.Penalty = core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour}
		g, client := b.guard(hourly("burst", keyfunc.IP(), 2), month), core.Client{Address: ann}
		testkit.Equal(b, "admitted", testkit.Admits(g, 2, testkit.Get(ann, "Cost: 900"))+testkit.Admits(g, 1, testkit.Get(ann, "Cost: 1")), 1)
		testkit.NoError(b, g.Unblock(b.Context(), client))
		testkit.Equal(b, "after Unblock", b.lookup(g, client), "burst 2/2, month 100/1000")
		testkit.Equal(b, "admitted without the penalty", testkit.Admits(g, 1, testkit.Get(ann, "Cost: 1")), 1)
		testkit.NoError(b, g.UnblockRules(b.Context(), client, "month"))
		testkit.Equal(b, "after UnblockRules", b.lookup(g, client), "burst 1/2, month 1000/1000")
	}},
	{"Unblock leaves the tiers that are quotas, and clears the rest", func(b *bench) {
		for _, own := range []core.Limit{core.FixedWindow(1, time.Hour), core.Daily(1, nil)} {
			for _, plans := range [][]string{{"3/month", "2/hour", "4/day calendar Europe/Berlin"}, {"3/month", "4/day calendar Europe/Berlin", "2/hour"}} {
				g, client := b.guard(tiered(own)), core.Client{APIKey: "k"}
				spend := func() (admitted int) {
					for _, plan := range plans {
						admitted += testkit.Admits(g, 5, onPlan(plan))
					}
					return admitted
				}
				testkit.Equal(b, "admitted", spend(), 9)
				testkit.NoError(b, g.Unblock(b.Context(), client))
				testkit.Equal(b, "after Unblock", spend(), 2)
				testkit.NoError(b, g.UnblockRules(b.Context(), client, "plan"))
				testkit.Equal(b, "after UnblockRules", spend(), 9)
			}
		}
	}},
	{"a login's calendar limit is no quota, so Unblock frees its owner", func(b *bench) {
		g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerAccount: core.Daily(2, nil)}, b.store(b.T, b.clock)...)
		testkit.Equal(b, "guesses", b.guesses(g, 3, visitor{address: ann}, victim), 2)
		testkit.NoError(b, g.Unblock(b.Context(), theVictim))
		testkit.Equal(b, "guesses after Unblock", b.guesses(g, 3, visitor{address: ann}, victim), 2)
	}},
	{"unblocking an API key clears every tier", func(b *bench) {
		for _, own := range []core.Limit{core.FixedWindow(1, time.Hour), core.FromRate(rate.Inf, 0)} {
			g := b.guard(tiered(own))
			spend := func() int {
				return testkit.Admits(g, 9, onPlan("2/hour")) + testkit.Admits(g, 9, onPlan("3/day sliding-log"))
			}
			spend()
			testkit.Equal(b, "the standings", b.lookup(g, core.Client{APIKey: " k\n"}), "plan 0/2, plan 0/3")
			testkit.NoError(b, g.Unblock(b.Context(), core.Client{APIKey: "k"}))
			testkit.Equal(b, "admitted", spend(), 5)
		}
	}},
	{"a login is cleared by its account and address", func(b *bench) {
		g := b.login(core.Login{Penalty: core.Penalty{Block: day, Max: day, Forgive: day}})
		testkit.Guesses(g, 6, ann, victim)
		testkit.Guesses(g, 6, bob, victim)
		testkit.Equal(b, "by account", b.lookup(g, core.Client{Account: " Ann@Example.com"}), "account 40/50, pair 0/5, pair 0/5")
		testkit.Equal(b, "by both", b.lookup(g, core.Client{Account: victim, Address: ann}), "ip 95/100, pair 0/5, account 40/50")
		testkit.NoError(b, g.Unblock(b.Context(), core.Client{Account: "ANN@example.com", Address: ann}))
		testkit.Equal(b, "the owner's status", testkit.SignIn(g, ann, victim).Code, http.StatusOK)
		testkit.Equal(b, "the guesser's status", testkit.SignIn(g, bob, victim).Code, http.StatusTooManyRequests)
	}},
	{"a denial's event finds its client, even a device", func(b *bench) {
		g := b.login(core.Login{DeviceSecrets: [][]byte{testkit.Secret("a")}})
		for _, cookie := range []string{testkit.Cookie(testkit.SignIn(g, ann, victim)), "Cookie: none"} {
			events := testkit.Observe(g)
			testkit.Guesses(g, 6, ann, victim, cookie)
			testkit.NoError(b, g.Unblock(b.Context(), events.Last().Client))
			testkit.Equal(b, "guesses", testkit.Guesses(g, 6, ann, victim, cookie), 5)
		}
	}},
	{"a pause is lengthened, never shortened or added to", func(b *bench) {
		p := core.NewPacer(b.limiter(core.TokenBucket(10, time.Second, 10)))
		testkit.CountParallel(10, func(int) bool { return p.Pause(b.Context(), "k", time.Hour) == nil })
		testkit.NoError(b, p.Pause(b.Context(), "k", time.Minute))
		ctx, cancel := context.WithTimeout(b.Context(), 30*time.Second)
		defer cancel()
		testkit.NoError(b, p.Wait(ctx, "other"))
		b.clock.Advance(59 * time.Minute)
		if err := p.Wait(ctx, "k"); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			b.Errorf("Wait = %v, with the context at %v", err, ctx.Err())
		}
		b.clock.Advance(time.Minute + time.Second)
		testkit.NoError(b, p.Wait(ctx, "k"))
	}},
}
