package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func tierRows() []row {
	bare := onHTTP(stack{}, plenty, 0)
	tiered := weirRules("Weir", func(a allowance) *core.Guard {
		tier := a.bucket()
		return tieredRule(func(core.Request) core.Limit { return tier })
	})
	planned := weirRules("Weir", func(a allowance) *core.Guard {
		tier := a.bucket()
		plan := func(context.Context, core.Client) (core.Limit, error) { return tier, nil }
		return core.NewGuard([]core.Rule{{Name: "default", Key: keyfunc.IP(), Limit: one.bucket(), Plan: plan}})
	})
	underLimitFor, plain := onHTTP(tiered, plenty, 1), weirAllow(plenty.bucket())
	underLimitFor.name, plain.name = "under LimitFor", "Allow alone"
	return []row{
		race{
			work: "`For(limit).Allow`, 10,000 keys", target: 0.67, clients: 10_000, maxAllocs: new(0.0),
			weir: allowFor(plenty.bucket()), peers: []contender{plain},
		}.row(),
		race{
			work: "net/http, allowed, under a Plan", target: 0.84, clients: httpClients, bare: &bare,
			weir: onHTTP(planned, plenty, 1), peers: []contender{underLimitFor},
		}.row(),
		race{
			work: "net/http, allowed, on a tier", target: 0.77, clients: httpClients, bare: &bare,
			weir: onHTTP(tiered, plenty, 1), peers: []contender{onHTTP(weirRules("without tiers", oneRule), plenty, 1)},
		}.row(),
		{"memory, 10,000 clients, each on a tier of its own", bytesForTiers},
	}
}

func allowFor(limit core.Limit) contender {
	return simple("Weir", func() decide {
		l, keys := core.NewLimiter(one.bucket()), addresses()
		return func(client int) bool {
			d, err := l.For(limit).Allow(background, keys[client])
			return err == nil && d.Allowed
		}
	})
}

func tieredRule(limitFor func(core.Request) core.Limit) *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "default", Key: keyfunc.IP(), Limit: one.bucket(), LimitFor: limitFor}})
}

// bytesForTiers uses buckets, since no two of them share their state.
func bytesForTiers() result {
	const clients = 10_000
	all := addresses()
	weigh := func(limits int) float64 {
		before := testkit.LiveHeap()
		g := tieredRule(func(r core.Request) core.Limit {
			n, _ := strconv.Atoi(r.Header("N"))
			return core.TokenBucket(n, day, n)
		})
		for client := range clients {
			if testkit.Admits(g, 1, testkit.Get(all[client], fmt.Sprint("N: ", 2+client%limits))) != 1 {
				quit("Weir denied a new client")
			}
		}
		defer runtime.KeepAlive(g)
		return float64(testkit.LiveHeap()-before) / 1e6
	}
	many, single := weigh(clients), weigh(1)
	return result{fmt.Sprintf("%.1f MB", many), fmt.Sprintf("all on one: %.1f MB", single), "", verdict("20 MB more", many-single < 20)}
}
