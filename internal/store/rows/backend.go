package rows

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// backend is one limiter's or guard's rows. What it gives to the batcher may run after
// its caller has left, so it works on copies, and must not read a Target's keys.
type backend struct {
	name string
	log  func(error)
	*batcher
}

func (*backend) Sharded() bool    { return false }
func (b *backend) Degraded() bool { return b.breaker.Degraded() }

// keyOf is a stored format. what is 'k' for a client's key, and 'o' for an owner's list.
func (b *backend) keyOf(rule *store.Rule, what byte, key []byte) Key {
	return keyOf(append(append([]byte(b.name+"\x00"+rule.Name+"\x00"), what), key...))
}

func keyOf(name []byte) Key {
	sum := sha256.Sum256(name)
	return Key(hex.EncodeToString(sum[:16]))
}

// place is a target's row, and its owner's and its lease's if it has them.
type place struct{ row, owner, lease Key }

func (b *backend) placesOf(n int, target func(i int) (t *store.Target, lease uint64)) (places []place, keys []Key) {
	for i := range n {
		t, lease := target(i)
		p := place{row: b.keyOf(t.Limit.Rule, 'k', t.Key)}
		keys = append(keys, p.row)
		if len(t.Owner) > 0 {
			p.owner = b.keyOf(t.Limit.Rule, 'o', t.Owner)
			keys = append(keys, p.owner)
		}
		if lease != 0 {
			p.lease = keyOf(binary.BigEndian.AppendUint64([]byte("\x00l"), lease))
			keys = append(keys, p.lease)
		}
		places = append(places, p)
	}
	return places, keys
}

// ask has f fill in a reply, while some rows are locked.
func (b *backend) ask(ctx context.Context, keys []Key, f func(records, *remote.Reply)) (remote.Reply, error) {
	var reply remote.Reply
	err := b.do(ctx, keys, func(rows records, now int64) {
		reply.Now = now
		f(rows, &reply)
		if at := slices.IndexFunc(keys, func(key Key) bool { return rows[key].damaged }); at >= 0 {
			reply.Damage = fmt.Errorf("%w: it is in the row %s", store.ErrUnreadable, keys[at])
		}
	})
	if err != nil {
		remote.IfLate(err, func() (remote.Reply, error) { return reply, nil })
		return remote.Reply{}, err
	}
	return reply, nil
}

func (b *backend) Decide(ctx context.Context, ops []store.Op, mode store.Mode) (remote.Reply, error) {
	ops = slices.Clone(ops)
	places, keys := b.placesOf(len(ops), func(i int) (*store.Target, uint64) { return &ops[i].Target, ops[i].Lease })
	return b.ask(ctx, keys, func(rows records, reply *remote.Reply) { rows.decide(places, ops, mode, reply) })
}

func (b *backend) Adjust(ctx context.Context, changes []store.Adjustment, mark remote.Mark) (remote.Reply, error) {
	changes = slices.Clone(changes)
	places, keys := b.placesOf(len(changes), func(i int) (*store.Target, uint64) { return &changes[i].Target, changes[i].Lease })
	var sender Key
	if mark.Sender != 0 {
		sender = keyOf(binary.BigEndian.AppendUint64([]byte("\x00s"), mark.Sender))
		keys = append(keys, sender)
	}
	return b.ask(ctx, keys, func(rows records, reply *remote.Reply) {
		if sender == "" || rows[sender].mark(mark, reply.Now) {
			rows.adjust(places, changes, reply)
			return
		}
		for i, p := range places {
			reply.States = append(reply.States, rows[p.row].state(changes[i].Limit, reply.Now))
		}
	})
}

func (b *backend) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, _ error) {
	var texts []string
	var lastText string
	key := b.keyOf(t.Limit.Rule, 'k', t.Key)
	err := b.do(ctx, []Key{key}, func(rows records, _ int64) {
		lastText = rows[key].Last
		texts = append(slices.Collect(maps.Keys(rows[key].Tiers)), lastText)
	})
	if err != nil {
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
		all = append(all, spec)
		if text == lastText {
			last = spec
		}
	}
	return all, last, nil
}

func (b *backend) PeekMembers(ctx context.Context, op store.Op) ([]store.Result, error) {
	var results []store.Result
	err := b.eachMember(ctx, op.Target, func(rows records, member place, now int64) {
		reply := remote.Reply{Now: now}
		rows.decide([]place{member}, []store.Op{op}, store.Peek, &reply)
		results = append(results, reply.Results...)
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (b *backend) ResetMembers(ctx context.Context, t store.Target) error {
	return b.eachMember(ctx, t, func(rows records, member place, _ int64) {
		rows[member.row].reset(new(store.Adjustment))
		delete(rows[member.owner].Members, member.row)
	})
}

// eachMember takes two transactions, since each must know all of its rows before it locks any.
func (b *backend) eachMember(ctx context.Context, t store.Target, f func(rows records, member place, now int64)) error {
	var members []Key
	owner := b.keyOf(t.Limit.Rule, 'o', t.Owner)
	err := b.do(ctx, []Key{owner}, func(rows records, _ int64) { members = slices.Collect(maps.Keys(rows[owner].Members)) })
	if err != nil || len(members) == 0 {
		return err
	}
	return b.do(ctx, slices.Concat(members, []Key{owner}), func(rows records, now int64) {
		for _, member := range members {
			f(rows, place{row: member, owner: owner}, now)
		}
	})
}
