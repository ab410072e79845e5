package pgstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
)

// backend is one limiter's or guard's rows. What it gives to the batcher may run after
// its caller has left, so it works on copies, and must not read a Target's keys.
type backend struct {
	name string
	*batcher
}

func (*backend) Sharded() bool { return false }

// rowKey is a row's key, as 32 hex digits.
type rowKey string

// keyOf is a stored format. what is 'k' for a client's key, and 'o' for an owner's list.
func (b *backend) keyOf(rule *store.Rule, what byte, key []byte) rowKey {
	sum := sha256.Sum256(append(append([]byte(b.name+"\x00"+rule.Name+"\x00"), what), key...))
	return rowKey(hex.EncodeToString(sum[:16]))
}

// place is a target's row, and its owner's if it has one.
type place struct{ row, owner rowKey }

func (b *backend) placesOf(n int, target func(i int) *store.Target) (places []place, keys []rowKey) {
	for i := range n {
		t := target(i)
		p := place{row: b.keyOf(t.Limit.Rule, 'k', t.Key)}
		if keys = append(keys, p.row); len(t.Owner) > 0 {
			p.owner = b.keyOf(t.Limit.Rule, 'o', t.Owner)
			keys = append(keys, p.owner)
		}
		places = append(places, p)
	}
	return places, keys
}

// made reports whether a call was made, in spite of its error.
func made(err error) bool { return err == nil || errors.Is(err, store.ErrUnreadable) }

func (b *backend) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	ops, results := slices.Clone(ops), make([]store.Result, len(ops))
	places, keys := b.placesOf(len(ops), func(i int) *store.Target { return &ops[i].Target })
	err := b.do(ctx, keys, func(rows records, now int64) {
		for i := range ops {
			results[i] = rows[places[i].row].check(&ops[i], now, mode)
		}
		charge := mode.Charges() && store.Admitted(ops, results)
		for i, p := range places {
			if charge && results[i].Allowed {
				results[i] = rows[p.row].decide(&ops[i], now, true)
			}
			if span := ops[i].ListFor(&results[i], mode); span > 0 && p.owner != "" {
				rows[p.owner].list(p.row, algo.Later(now, span))
			}
		}
	})
	if made(err) {
		copy(out, results)
	}
	return err
}

func (b *backend) Adjust(ctx context.Context, changes []store.Adjustment) (bool, error) {
	missed := false
	applied := slices.Clone(changes)
	places, keys := b.placesOf(len(changes), func(i int) *store.Target { return &changes[i].Target })
	err := b.do(ctx, keys, func(rows records, now int64) {
		for i, p := range places {
			// Charges that were given back must not crowd real ones off a list.
			missed = rows[p.row].adjust(&applied[i], now) || missed
			if p.owner != "" && rows[p.row].tidy(now) <= now {
				delete(rows[p.owner].Members, p.row)
			}
		}
	})
	if made(err) {
		copy(changes, applied)
	}
	return made(err) && missed, err
}

func (b *backend) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, _ error) {
	var texts []string
	var lastText string
	key := b.keyOf(t.Limit.Rule, 'k', t.Key)
	if err := b.do(ctx, []rowKey{key}, func(rows records, _ int64) {
		lastText = rows[key].Last
		texts = append(slices.Collect(maps.Keys(rows[key].Tiers)), lastText)
	}); !made(err) {
		return nil, last, err
	}
	for _, text := range texts {
		spec, err := t.Limit.Rule.Default.Spec, error(nil)
		if text != ownTier {
			spec, err = limits.Parse(text)
		}
		if err != nil || spec.Stateless() {
			continue
		}
		if all = append(all, spec); text == lastText {
			last = spec
		}
	}
	return all, last, nil
}

func (b *backend) PeekMembers(ctx context.Context, op store.Op) ([]store.Result, error) {
	var results []store.Result
	err := b.withMembers(ctx, op.Target, func(rows records, _ *record, members []rowKey, now int64) {
		results = nil
		for _, member := range members {
			results = append(results, rows[member].check(&op, now, store.Peek))
		}
	})
	if !made(err) {
		return nil, err
	}
	return results, err
}

func (b *backend) ResetMembers(ctx context.Context, t store.Target) error {
	return b.withMembers(ctx, t, func(rows records, owner *record, members []rowKey, _ int64) {
		for _, member := range members {
			rows[member].reset()
			delete(owner.Members, member)
		}
	})
}

// withMembers takes two transactions, since each must know all of its rows before it locks any.
func (b *backend) withMembers(ctx context.Context, t store.Target, f func(rows records, owner *record, members []rowKey, now int64)) error {
	var members []rowKey
	owner := b.keyOf(t.Limit.Rule, 'o', t.Owner)
	err := b.do(ctx, []rowKey{owner}, func(rows records, _ int64) { members = slices.Collect(maps.Keys(rows[owner].Members)) })
	if !made(err) || len(members) == 0 {
		return err
	}
	return b.do(ctx, slices.Concat(members, []rowKey{owner}), func(rows records, now int64) { f(rows, rows[owner], members, now) })
}
