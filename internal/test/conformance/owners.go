package conformance

import (
	"context"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

var (
	theVictim  = core.Client{Account: victim}
	dayPenalty = core.Penalty{Block: day, Max: 8 * day, Forgive: 2 * day}
)

// trusted returns a browser that has signed in to the victim's account.
func (b *bench) trusted(g *core.Guard, address string) *visitor {
	v := &visitor{address: address, knows: true}
	b.expect(g, v, victim, gotIn)
	return v
}

func forgetful(v *visitor) visitor { return visitor{address: v.address, cookie: v.cookie} }

var owners = []test{
	{"after Unblock and a new stamp the owner gets in everywhere, and old cookies count as none", func(b *bench) {
		stamp, opts := "old", b.store(b.T, b.clock)
		login := core.Login{
			IP: keyfunc.IP(), PerAccount: core.SlidingLog(10, time.Hour), InARow: core.SlidingLog(10, day), Penalty: dayPenalty,
			DeviceSecrets: secrets, DeviceStamp: func(context.Context, string) (string, error) { return stamp, nil },
		}
		fleet := []*core.Guard{core.NewLoginGuard(login, opts...), core.NewLoginGuard(login, opts...)}
		browsers := []*visitor{b.trusted(fleet[0], ann), b.trusted(fleet[0], bob)}
		if b.guesses(fleet[0], 1, visitor{address: bot(9)}, "probe"); strings.Contains(b.lookup(fleet[1], core.Client{Account: "probe"}), "account 10/10") {
			fleet[1] = fleet[0] // in memory, instances share nothing
		}
		for i, v := range browsers {
			testkit.Equal(b, "guesses as a device", b.guesses(fleet[i], 5, forgetful(v), victim), 5)
		}
		for i, v := range browsers {
			testkit.Equal(b, "guesses as a stranger", b.guesses(fleet[i], 6, visitor{address: v.address}, victim), 5)
			b.expect(fleet[i], v, victim, wasDenied)
		}
		testkit.Equal(b, "before", b.lookup(fleet[1], theVictim), "account 0/10, devices 0/10, in-a-row 0/10, pair 0/5, pair 0/5, device 0/5, device 0/5")

		stamp = "new"
		testkit.NoError(b, fleet[0].Unblock(b.Context(), core.Client{Account: " Ann@Example.com "}))
		testkit.Equal(b, "after", b.lookup(fleet[1], theVictim), "account 10/10, devices 10/10, in-a-row 10/10")
		testkit.Contains(b, b.lookup(fleet[1], core.Client{Address: ann}), "ip 95/100")
		for _, g := range fleet {
			for _, v := range browsers {
				browser := *v
				b.expect(g, &browser, victim, gotIn)
			}
		}
		b.guesses(fleet[1], 1, forgetful(browsers[0]), victim)
		testkit.Equal(b, "after an old cookie's guess", b.lookup(fleet[0], theVictim), "account 9/10, devices 10/10, in-a-row 9/10")
	}},
	{"an account's pairs and devices are freed under any limit, rule by rule, and nobody else's", func(b *bench) {
		b.long()
		b.each(append(bursting(2, time.Hour), core.Daily(2, nil)), func(b *bench, limit core.Limit) {
			g := b.login(core.Login{PerPair: limit, PerIP: core.Unlimited(), PerAccount: core.Unlimited(), DeviceSecrets: secrets})
			device, stranger := forgetful(b.trusted(g, ann)), visitor{address: ann}
			b.guesses(g, 2, stranger, "other")
			guesses := func() [2]int { return [2]int{b.guesses(g, 40, stranger, victim), b.guesses(g, 40, device, victim)} }
			guesses()
			testkit.Equal(b, "blocked", b.lookup(g, theVictim), "pair 0/2, device 0/2")
			testkit.NoError(b, g.UnblockRules(b.Context(), theVictim, "pair"))
			testkit.Equal(b, "with the pairs freed", guesses(), [2]int{2, 0})
			testkit.NoError(b, g.UnblockRules(b.Context(), theVictim, "device"))
			testkit.Equal(b, "with the devices freed", guesses(), [2]int{0, 2})
			testkit.NoError(b, g.Unblock(b.Context(), core.Client{Account: victim, Address: bob}))
			testkit.Equal(b, "with another address freed", guesses(), [2]int{0, 0})
			b.expect(g, &stranger, "other", wasDenied)
		})
	}},
	{"a pair is found for as long as its strikes last", func(b *bench) {
		g, owner := b.login(core.Login{Penalty: dayPenalty}), visitor{address: ann}
		b.guesses(g, 6, owner, victim)
		b.clock.Advance(23 * time.Hour)
		b.guesses(g, 1, visitor{address: bob}, victim)
		standings, err := g.Lookup(b.Context(), theVictim)
		testkit.NoError(b, err)
		testkit.Equal(b, "the pair's key", standings[1].Key, "account "+victim)
		testkit.Equal(b, "its wait", standings[1].Decision.RetryAfter, time.Hour)

		b.clock.Advance(2 * day)
		_, canceled := b.try(g, &owner, victim)
		canceled.Cancel()
		b.guesses(g, 1, visitor{address: bot(1)}, victim)
		testkit.NoError(b, g.Unblock(b.Context(), theVictim))
		b.guesses(g, 5, owner, victim)
		_, a := b.try(g, &owner, victim)
		testkit.Equal(b, "the next block, which is a first again", a.RetryAfter, day)
	}},
	{"canceled attempts take no pair off its account's list", func(b *bench) {
		b.long()
		b.each([]core.Limit{core.SlidingLog(5, time.Hour), core.SlidingCounter(5, time.Hour), core.TokenBucket(5, time.Hour, 1)}, func(b *bench, limit core.Limit) {
			g, owner := b.login(core.Login{PerPair: limit, Challenge: core.Challenge{Account: 1}}), visitor{address: ann, solves: true}
			b.guesses(g, 5, owner, victim)
			for i := range store.MaxMembers + 1 {
				b.clock.Advance(time.Millisecond)
				b.expect(g, &visitor{address: bot(i)}, victim, wasChallenged)
			}
			testkit.Contains(b, b.lookup(g, theVictim), "pair 0/")
		})
		g := b.login(core.Login{Challenge: core.Challenge{Pair: 3}})
		testkit.Equal(b, "guesses before a challenge", b.guesses(g, 4, visitor{address: ann}, victim), 3)
		testkit.NoError(b, g.Unblock(b.Context(), theVictim))
		testkit.Equal(b, "guesses after Unblock", b.guesses(g, 4, visitor{address: ann}, victim), 3)
	}},
	{"a full list drops the pairs that expire first, and denies nobody", func(b *bench) {
		b.long()
		g := b.login(core.Login{PerPair: core.SlidingLog(1, time.Hour), PerAccount: core.Unlimited(), Penalty: dayPenalty})
		b.guesses(g, 2, visitor{address: ann}, victim)
		for i := range store.MaxMembers {
			b.clock.Advance(time.Millisecond)
			b.expect(g, &visitor{address: bot(i)}, victim, wasWrong)
		}
		testkit.Equal(b, "pairs", strings.Count(b.lookup(g, theVictim), "pair"), store.MaxMembers)
		testkit.NoError(b, g.Unblock(b.Context(), theVictim))
		for address, want := range map[string]string{ann: wasWrong, bot(0): wasDenied, bot(1): wasWrong, bot(store.MaxMembers - 1): wasWrong} {
			b.expect(g, &visitor{address: address}, victim, want)
		}
	}},
}
