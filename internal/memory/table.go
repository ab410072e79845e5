package memory

import "sync/atomic"

const (
	// shardKeys bounds the work of growing, sweeping or evicting in one call.
	shardKeys = 4096
	maxShards = 1 << 14

	// The logs in a table hold entriesPerKey entries for each key of the cap,
	// or minEntries if that is more.
	entriesPerKey = 8
	minEntries    = 1 << 21
)

// Table holds a state of type S for each key, until that state has expired.
type Table[S any] struct {
	memory   *Memory
	shards   []shard[S]
	shardCap int
	// used ranks states for eviction, and is zero for one that has expired.
	used func(state S, now int64) int64

	// protection comes before used in that ranking. It may be nil.
	protection atomic.Pointer[protection[S]]
	// removed, if set, hears of each state that leaves the table.
	removed func(S)

	*growth[S] // nil for states of a fixed size
	maxEntries int64
	entries    atomic.Int64
}

// growth measures states that grow, in entries, and takes back what they no longer need.
type growth[S any] struct {
	size   func(S) int
	shrink func(state S, now int64) S
	// shorten bounds a state that a counter is Set to.
	shorten func(state S, entries int) S
}

// NewTable returns a table in m, whose states live for about span.
func NewTable[S any](m *Memory, span int64, used func(state S, now int64) int64) *Table[S] {
	return newTable(m, span, used, nil)
}

func newTable[S any](m *Memory, span int64, used func(state S, now int64) int64, grows *growth[S]) *Table[S] {
	shards := min((m.maxKeys-1)/shardKeys+1, maxShards)
	t := &Table[S]{
		memory:     m,
		shards:     make([]shard[S], shards),
		shardCap:   m.maxKeys / shards,
		used:       used,
		growth:     grows,
		maxEntries: max(min(int64(m.maxKeys), 1<<40)*entriesPerKey, minEntries),
	}
	m.register(t, span)
	return t
}

// Lock must be held around Get, Put and MarkDenied. Callers lock tables in one fixed order.
func (t *Table[S]) Lock(hash uint64) { t.shard(hash).mu.Lock() }

// Unlock undoes Lock.
func (t *Table[S]) Unlock(hash uint64) { t.shard(hash).mu.Unlock() }

// Get returns a key's state, which may have expired, or the zero state.
func (t *Table[S]) Get(hash uint64) (state S) {
	if at := t.shard(hash).find(tagOf(hash)); at != nil {
		return at.state
	}
	return state
}

// Put sets a key's state.
func (t *Table[S]) Put(hash uint64, state S, now int64) {
	sh, tag := t.shard(hash), tagOf(hash)
	at := sh.find(tag)
	if at == nil {
		at = t.insert(sh, tag, now)
	}
	at.tag, at.state = tag, state
}

// MarkDenied makes a key among the last to be evicted, for as long as the
// table's protection honours the mark.
func (t *Table[S]) MarkDenied(hash uint64) {
	if at := t.shard(hash).find(tagOf(hash)); at != nil {
		at.tag |= deniedBit
	}
}

// Forget removes a key. It takes the lock itself.
func (t *Table[S]) Forget(hash uint64) {
	sh := t.shard(hash)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.count == 0 {
		return
	}
	if i, found := sh.probe(tagOf(hash)); found {
		t.remove(sh, i)
	}
}

func (t *Table[S]) shard(hash uint64) *shard[S] {
	return &t.shards[hash>>32*uint64(len(t.shards))>>32]
}

// insert makes room for a new key, and claims its slot.
func (t *Table[S]) insert(sh *shard[S], tag uint64, now int64) *slot[S] {
	if sh.count >= t.shardCap {
		t.evict(sh, now)
	}
	if sh.needsRoom() {
		t.dropExpired(sh, now)
		sh.resize(slotsFor(sh.count + 1))
	}
	return sh.add(tag)
}

func (t *Table[S]) remove(sh *shard[S], i int) {
	if t.growth != nil {
		t.entries.Add(-int64(t.size(sh.slots[i].state)))
	}
	if t.removed != nil {
		t.removed(sh.slots[i].state)
	}
	sh.delete(i)
}

// full reports whether doubling a state would pass the bound on entries.
func (t *Table[S]) full(state S) bool {
	return t.entries.Load()+int64(t.size(state)) > t.maxEntries
}

func (t *Table[S]) resized(before, after S) {
	if change := t.size(after) - t.size(before); change != 0 {
		t.entries.Add(int64(change))
	}
}

func (t *Table[S]) keys() int {
	total := 0
	for i := range t.shards {
		sh := &t.shards[i]
		sh.mu.Lock()
		total += sh.count
		sh.mu.Unlock()
	}
	return total
}
