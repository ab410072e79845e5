package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/internal/algo"
)

const (
	// FewLimits is how many limits a [Cache] keeps for good.
	FewLimits = 256
	// maxCached bounds a cache between sweeps, unless the cap on keys is lower.
	maxCached = 1 << 17
)

// Cache keeps what was prepared for each limit, and is read without a lock. Once it has
// met more than [FewLimits], sweeping empties it every minute, and those still in use are prepared again.
// With a sync.Map, a request on a tier took at least 6% longer.
type Cache[V any] struct {
	prepare func(algo.Spec) V
	// slots is open-addressed. Its length is a power of two, and at most half is filled.
	slots atomic.Pointer[[]atomic.Pointer[cached[V]]]

	mu          sync.Mutex // serialises writers
	count, most int
	many        bool
	emptiedAt   int64
}

type cached[V any] struct {
	spec  algo.Spec
	value V
}

// NewCache returns an empty cache that m sweeps. prepare may be called for a limit any number of times.
func NewCache[V any](m *Memory, prepare func(algo.Spec) V) *Cache[V] {
	c := &Cache[V]{prepare: prepare, most: min(max(m.maxKeys, 4*FewLimits), maxCached)}
	c.empty()
	m.register(c, maxSweepPeriod)
	return c
}

// Get returns a limit's value.
func (c *Cache[V]) Get(spec algo.Spec) V {
	if _, found := seek(*c.slots.Load(), &spec); found != nil {
		return found.value
	}
	return c.add(spec)
}

// seek returns the entry for spec, or else the empty slot where it belongs. Its hash
// is several times as quick as a map's, and needs no seed: clients do not choose limits.
func seek[V any](slots []atomic.Pointer[cached[V]], spec *algo.Spec) (*atomic.Pointer[cached[V]], *cached[V]) {
	hash := uint64(spec.N)*0x9e3779b97f4a7c15 + uint64(spec.Per+int64(spec.Kind))*0xc2b2ae3d27d4eb4f + uint64(spec.Size)*0xd6e8feb86659fd93
	hi, lo := bits.Mul64(hash, 0xff51afd7ed558ccd)
	for i := hi ^ lo; ; i++ {
		slot := &slots[i&uint64(len(slots)-1)]
		if found := slot.Load(); found == nil || found.spec == *spec {
			return slot, found
		}
	}
}

func (c *Cache[V]) add(spec algo.Spec) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := seek(*c.slots.Load(), &spec); found != nil {
		return found.value
	}
	if c.count == c.most {
		c.empty()
	} else if 2*c.count == len(*c.slots.Load()) {
		c.grow()
	}
	entry := &cached[V]{spec, c.prepare(spec)}
	slot, _ := seek(*c.slots.Load(), &spec)
	slot.Store(entry)
	c.count++
	c.many = c.many || c.count > FewLimits
	return entry.value
}

func (c *Cache[V]) grow() {
	old := *c.slots.Load()
	slots := make([]atomic.Pointer[cached[V]], 2*len(old))
	for i := range old {
		if entry := old[i].Load(); entry != nil {
			slot, _ := seek(slots, &entry.spec)
			slot.Store(entry)
		}
	}
	c.slots.Store(&slots)
}

func (c *Cache[V]) empty() {
	c.count = 0
	slots := make([]atomic.Pointer[cached[V]], 16)
	c.slots.Store(&slots)
}

// Few returns every limit that the cache has met, or none if that is more than [FewLimits].
func (c *Cache[V]) Few() (all []algo.Spec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.many {
		return nil
	}
	slots := *c.slots.Load()
	for i := range slots {
		if entry := slots[i].Load(); entry != nil {
			all = append(all, entry.spec)
		}
	}
	return all
}

func (c *Cache[V]) sweep(_ int, now int64) (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if since := now - c.emptiedAt; c.many && (since >= maxSweepPeriod || since < 0) {
		c.emptiedAt = now
		c.empty()
	}
	return false
}

func (*Cache[V]) keys() int { return 0 }
