package core

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// ErrNoRule says that none of a guard's rules is keyed by what a [Client] gives.
var ErrNoRule = errors.New("weir: no rule is keyed by that")

// Client says whom to look up or unblock, as a person would type it. Give what
// is known: a rule is found if every part of its key is given.
type Client struct {
	Address string `json:"address,omitempty"`
	// APIKey is an API key or a bearer token.
	APIKey string `json:"apiKey,omitempty"`
	// Account finds a login's limit for the account, and with Address its pair.
	Account string `json:"account,omitempty"`
	// Device is a trusted device of the Account, from a denial's [Event].
	Device string `json:"device,omitempty"`
	User   string `json:"user,omitempty"`
	Route  string `json:"route,omitempty"`
	// Named holds the values of keyfunc.Func and SecretFunc keys, by their names.
	Named map[string]string `json:"named,omitempty"`
}

// Standing is how a client stands under one rule.
type Standing struct {
	Rule   string
	DryRun bool
	// Key is as in an [Event].
	Key   string
	Limit Limit
	// Decision is the answer that a cost of one would get.
	Decision Decision
}

// Lookup returns a client's standing under each rule that it finds, and charges
// nothing. Only a request tells which tier is the client's, so a rule with tiers
// gives a standing for each limit that sees some usage; windows that differ only
// in n see the same.
func (g *Guard) Lookup(ctx context.Context, client Client) ([]Standing, error) {
	found, err := g.find(client)
	var all []Standing
	for _, f := range found {
		standings, err := g.standings(ctx, f)
		if err != nil {
			return nil, err
		}
		all = append(all, standings...)
	}
	return all, err
}

// Unblock gives a client its whole allowance back under each rule that it finds,
// in every tier, and forgets its penalties. On a shared store that holds across
// the fleet. It never clears a Global key.
func (g *Guard) Unblock(ctx context.Context, client Client) error {
	found, err := g.find(client)
	for _, f := range found {
		c := store.Claim{Meter: f.rule.stored.Own, Key: f.key, Group: f.group, Amendment: store.Reset}
		if err := g.ledger.Amend(ctx, []store.Claim{c}); err != nil {
			return err
		}
	}
	return err
}

// finding is a key of one rule.
type finding struct {
	rule       *rule
	key, group []byte
	// keyless says that this is where the rule counts an address's requests that lack its key.
	keyless bool
}

func (g *Guard) find(client Client) (found []finding, _ error) {
	typed := keys.Client(client)
	if strings.TrimSpace(client.Address) != "" && !keys.TypedAddress(client.Address).IsValid() {
		return nil, fmt.Errorf("weir: %.64q is not an IP address", client.Address)
	}
	shared := func(r *rule, key []byte) bool {
		return slices.ContainsFunc(r.key.Typed(keys.Client{}), func(anyones []byte) bool { return bytes.Equal(anyones, key) })
	}
	for i := range g.rules {
		r := &g.rules[i]
		own := r.key.Typed(typed)
		for _, key := range own {
			if !shared(r, key) {
				found = append(found, finding{rule: r, key: key, group: g.groupOf(i, key, typed)})
			}
		}
		for _, key := range g.address.Typed(typed) {
			if r.key.Crowd != keys.AllClients && !slices.ContainsFunc(own, func(k []byte) bool { return bytes.Equal(k, key) }) {
				found = append(found, finding{rule: r, key: key, keyless: true})
			}
		}
	}
	if len(found) == 0 {
		return nil, ErrNoRule
	}
	return found, nil
}

// groupOf is the account beside which a login keeps a pair.
func (g *Guard) groupOf(rule int, key []byte, typed keys.Client) []byte {
	if g.login && rule == perPair {
		for _, account := range g.rules[perAccount].key.Typed(typed) {
			if bytes.HasSuffix(key, account) {
				return account
			}
		}
	}
	return nil
}

func (g *Guard) standings(ctx context.Context, f finding) (used []Standing, _ error) {
	var unused []Standing
	shown, _ := keys.Show(f.key)
	if stored := f.rule.stored; stored.Tiered {
		for _, spec := range g.ledger.Tiers(&store.Claim{Meter: stored.Own, Key: f.key}) {
			stored.Meter(spec)
		}
	}
	for _, m := range slices.SortedFunc(maps.Values(f.rule.stored.Meters()), byCapacity) {
		if m.Local == nil {
			continue
		}
		claims := []store.Claim{{Meter: m, Key: f.key, Group: f.group, Cost: 1}}
		if (Limit{m.Spec}).queues() {
			claims[0].Patience = int64(g.maxWait)
		}
		if err := g.ledger.Decide(ctx, claims, store.Peek); err != nil {
			return nil, err
		}
		s := Standing{f.rule.Name, f.rule.DryRun, shown, Limit{m.Spec}, decisionOf(&claims[0])}
		if s.Decision.ResetAfter > 0 {
			used = append(used, s)
		} else if m == f.rule.stored.Own && !f.keyless {
			unused = append(unused, s)
		}
	}
	if len(used) == 0 {
		return unused, nil
	}
	return used, nil
}

func byCapacity(a, b *store.Meter) int {
	return cmp.Or(cmp.Compare(a.Capacity, b.Capacity), cmp.Compare(Limit{a.Spec}.String(), Limit{b.Spec}.String()))
}
