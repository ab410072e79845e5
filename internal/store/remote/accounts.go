package remote

import (
	"math"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

// kept reports whether usage under a limit must reach the server. A shorter limit mends
// itself, and a login's guesses are not owed to anybody.
func kept(limit *store.Limit) bool {
	return limit.Per >= int64(24*time.Hour) && !limit.Kind.IsBucket() && !limit.Rule.CountsGuesses
}

func keptChange(a store.Adjustment) bool {
	return (a.Kind == store.Debit || a.Kind == store.Refund) && kept(a.Limit)
}

// receiptAt is when a unit that is charged at an instant stops counting.
func receiptAt(limit *store.Limit, now int64) int64 {
	_, v := algo.NewNumeric(limit.Spec).Decide(nil, now, algo.Request{Cost: 1, Charge: true})
	return now + v.Reset
}

// account is what the server has not confirmed of one key under one rule.
type account struct {
	rule *store.Rule
	hash uint64
	key  string
	// parcels is on its way or unanswered. sums has never been sent, and waits for them.
	parcels []*parcel
	sums    []sum
	// doubts counts the key's decisions whose late reply is awaited. Meanwhile its refunds
	// wait, since one that reached the server before its charge would be lost.
	doubts int
}

// sum is the units of one period. They are negative if the server is owed a refund.
type sum struct {
	limit          *store.Limit
	receipt, units int64
	// estimates is the units that it closes.
	estimates int64
}

// accounts is the keys of one rule. It is capped like a table, except that a long key counts as several.
type accounts struct {
	byHash map[uint64]*account
	weight int
}

func (a *account) weight() int { return 1 + len(a.key)/256 }

// units is how much dropping the account would lose.
func (a *account) units() (units int64) {
	for _, s := range a.sums {
		units = algo.Later(units, max(s.units, -s.units))
	}
	for _, p := range a.parcels {
		for _, change := range p.changes {
			if change.Limit.Rule == a.rule && string(change.Key) == a.key {
				units = algo.Later(units, change.Cost)
			}
		}
	}
	return units
}

// add sums a debit or a refund with the others of its period.
func (a *account) add(change *store.Adjustment) {
	const most = math.MaxInt64 / 2
	s := sum{change.Limit, change.Receipt, min(change.Cost, most), change.Estimate}
	if change.Kind == store.Refund {
		s.units = -s.units
	}
	if k := s.limit.Kind; k == algo.SlidingLog || k == algo.FirstUseWindow { // they have no set periods, so they are cut into as many as a strict window
		s.receipt -= s.receipt % (s.limit.Per / 32)
	}
	for _, earlier := range a.sums {
		if change.FollowsKey() && s.limit.MovesFrom(earlier.limit.Spec) { // the server may know of neither calendar
			s.limit = earlier.limit
		}
	}
	at := slices.IndexFunc(a.sums, func(o sum) bool { return o.receipt == s.receipt && o.limit.Shape() == s.limit.Shape() })
	if at < 0 {
		a.sums = append(a.sums, s)
	} else {
		a.sums[at].units = min(max(a.sums[at].units+s.units, -most), most)
		a.sums[at].estimates = min(a.sums[at].estimates+s.estimates, most)
	}
	a.sums = slices.DeleteFunc(a.sums, func(s sum) bool { return s.units == 0 && s.estimates == 0 })
}

// takeSums removes the sums that can be sent now, and appends them as changes.
func (a *account) takeSums(changes []store.Adjustment) []store.Adjustment {
	a.sums = slices.DeleteFunc(a.sums, func(s sum) bool {
		change := store.Adjustment{Target: store.Target{Limit: s.limit, Key: []byte(a.key)}, Kind: store.Debit, Cost: s.units, Receipt: s.receipt, Estimate: s.estimates}
		if s.units < 0 {
			change.Kind, change.Cost = store.Refund, -s.units
		}
		ready := len(a.parcels) == 0 && (s.units >= 0 || a.doubts == 0)
		if ready {
			changes = append(changes, change)
		}
		return ready
	})
	return changes
}

// The methods below need the backlog's lock.

func (b *backlog) find(t *store.Target) *account {
	if all := b.byRule[t.Limit.Rule]; all != nil {
		return all.byHash[b.memory.Hash(t.Key)]
	}
	return nil
}

// edit calls f on a key's account, which exists only while it holds something.
func (b *backlog) edit(t *store.Target, f func(*account)) {
	a := b.find(t)
	if a == nil {
		a = &account{rule: t.Limit.Rule, hash: b.memory.Hash(t.Key), key: string(t.Key)}
		b.insert(a)
	}
	f(a)
	b.removeIfEmpty(a)
	for all := b.byRule[a.rule]; all != nil && all.weight > b.memory.MaxKeys(); all = b.byRule[a.rule] {
		least := all.leastOwed(a)
		if least.units() > 0 {
			b.memory.Report(memory.BacklogBound, 1)
		}
		b.remove(least)
	}
}

func (b *backlog) insert(a *account) {
	all := b.byRule[a.rule]
	if all == nil {
		all = &accounts{byHash: map[uint64]*account{}}
		b.byRule[a.rule] = all
	}
	all.byHash[a.hash], all.weight = a, all.weight+a.weight()
	b.size.Add(1)
	b.startDraining()
}

func (b *backlog) holds(a *account) bool {
	all := b.byRule[a.rule]
	return all != nil && all.byHash[a.hash] == a
}

func (b *backlog) remove(a *account) {
	if !b.holds(a) {
		return
	}
	all := b.byRule[a.rule]
	delete(all.byHash, a.hash)
	all.weight -= a.weight()
	b.size.Add(-1)
	a.parcels, a.sums = nil, nil
	if len(all.byHash) == 0 {
		delete(b.byRule, a.rule) // a map never shrinks
	}
}

func (b *backlog) removeIfEmpty(a *account) {
	if len(a.parcels)+len(a.sums)+a.doubts == 0 {
		b.remove(a)
	}
}

// leastOwed picks among a few accounts and the newcomer, so that a flood of new keys drops its own.
func (all *accounts) leastOwed(newcomer *account) (least *account) {
	const sample = 8
	seen := 0
	for _, a := range all.byHash {
		if least == nil || a.units() < least.units() {
			least = a
		}
		seen++
		if seen == sample {
			break
		}
	}
	if all.byHash[newcomer.hash] == newcomer && newcomer.units() < least.units() {
		return newcomer
	}
	return least
}

// expire drops what an account holds for periods that have ended.
func (b *backlog) expire(a *account, now int64) {
	a.sums = slices.DeleteFunc(a.sums, func(s sum) bool { return s.receipt <= now })
	a.parcels = slices.DeleteFunc(a.parcels, func(p *parcel) bool {
		given := p.sending == nil && p.giveUpAt <= now
		if given && now < p.lastReceipt() {
			b.memory.Report(memory.BacklogBound, 1)
		}
		return given
	})
	b.removeIfEmpty(a)
}
