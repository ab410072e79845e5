package memory

import (
	"sync/atomic"

	"github.com/weir-go/weir/internal/algo"
)

const (
	// shardKeys bounds the work of growing, sweeping or evicting in one call.
	shardKeys = 4096
	maxShards = 1 << 14

	// The logs in a table hold entriesPerKey entries for each key of the cap,
	// or minEntries if that is more.
	entriesPerKey = 8
	minEntries    = 1 << 21
)

// table is the states of one shape of limit.
type table[S any] struct {
	memory   *Memory
	shards   []shard[S]
	shardCap int
	shape    algo.Algorithm[S]

	// size is set for states that grow, and counts their entries.
	size       func(S) int
	maxEntries int64
	entries    atomic.Int64
}

func newTable[S any](m *Memory, shape algo.Algorithm[S], size func(S) int) *table[S] {
	shards := min((m.maxKeys-1)/shardKeys+1, maxShards)
	return &table[S]{
		memory:     m,
		shards:     make([]shard[S], shards),
		shardCap:   m.maxKeys / shards,
		shape:      shape,
		size:       size,
		maxEntries: max(min(int64(m.maxKeys), 1<<40)*entriesPerKey, minEntries),
	}
}

func (t *table[S]) shard(hash uint64) *shard[S] {
	return &t.shards[hash>>32*uint64(len(t.shards))>>32]
}

// insert makes room for a new key, and claims its slot.
func (t *table[S]) insert(sh *shard[S], tag uint64, now int64) *slot[S] {
	if sh.count >= t.shardCap {
		t.evict(sh, now)
	}
	if sh.crowded() {
		t.dropExpired(sh, now)
		sh.resize(slotsFor(sh.count + 1))
	}
	return sh.add(tag)
}

func (t *table[S]) remove(sh *shard[S], i int) {
	if t.size != nil {
		t.entries.Add(-int64(t.size(sh.slots[i].state)))
	}
	sh.delete(i)
}

// cramped reports whether doubling a state would pass the bound on entries.
func (t *table[S]) cramped(state S) bool {
	return t.entries.Load()+int64(t.size(state)) > t.maxEntries
}

func (t *table[S]) resized(before, after S) {
	if growth := t.size(after) - t.size(before); growth != 0 {
		t.entries.Add(int64(growth))
	}
}

func (t *table[S]) keys() int {
	total := 0
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		total += sh.count
		sh.mu.Unlock()
	}
	return total
}
