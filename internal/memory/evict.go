package memory

import (
	"math/rand/v2"
	"slices"
)

// A full shard frees one part in evictShare of its keys at a time, so that a
// flood pays for one scan per batch and not per key.
const (
	evictShare = 64
	maxBatch   = shardKeys / evictShare
)

// Ties in rank are broken at random. Going by position would empty one stretch of the
// table, and crowd the rest into long probes.
type victim struct {
	protection        int
	used, random, tag uint64
}

// protection is how many steps a key stands behind others for eviction. It judges
// a denial by the key's state now, so that the mark lapses with no time kept in a slot.
type protection[S any] func(state S, denied bool, now int64) (steps int)

func (t *Table[S]) protectBy(p protection[S]) { t.protection.Store(&p) }

// evict makes room in a full shard. Expired keys go first, then those that
// have used least, and last those that are used up or being denied.
func (t *Table[S]) evict(sh *shard[S], now int64) {
	var buf [maxBatch + 1]victim
	batch := min(max(t.shardCap/evictShare, 1), maxBatch)
	victims := buf[:0]
	salt := rand.Uint64() | 1
	qualifies := func(v victim) bool { return len(victims) < batch || byRank(v, victims[batch-1]) < 0 }
	protect := t.protection.Load()
	for i := range sh.slots {
		s := &sh.slots[i]
		if s.tag == 0 {
			continue
		}
		v := victim{used: uint64(t.used(s.state, now)), random: s.tag * salt, tag: s.tag &^ deniedBit}
		if protect != nil && qualifies(v) { // most keys are safe without it
			v.protection = (*protect)(s.state, s.tag&deniedBit != 0, now)
		}
		if qualifies(v) {
			at, _ := slices.BinarySearchFunc(victims, v, byRank)
			victims = slices.Insert(victims, at, v)
			victims = victims[:min(len(victims), batch)]
		}
	}
	if victims[0].used == 0 {
		t.dropExpired(sh, now)
		return
	}
	for _, v := range victims {
		i, _ := sh.probe(v.tag)
		t.remove(sh, i)
	}
	t.memory.Report(KeyBound, len(victims))
}

func byRank(a, b victim) int {
	if a.protection != b.protection {
		return a.protection - b.protection
	}
	if a.used < b.used || a.used == b.used && a.random < b.random {
		return -1
	}
	return 1
}

func (t *Table[S]) dropExpired(sh *shard[S], now int64) {
	for i := 0; i < len(sh.slots); {
		if s := &sh.slots[i]; s.tag != 0 && t.used(s.state, now) == 0 {
			t.remove(sh, i) // which may move another key here
		} else {
			i++
		}
	}
}
