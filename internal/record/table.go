// Package record finds what the guards around a request have done to it.
//
// A request's record is a chain of visits, one for each guard that has admitted it and
// whose handler is still running. It is kept in a [Table], and not in the request's context:
// that would allocate, and a sub-request would inherit it.
package record

import (
	"sync"
	"sync/atomic"
)

const bucketBits = 12

// Visit is a request's stay inside one guard. Data is what the guard has noted.
type Visit[T any] struct {
	ID   ID
	Data T
	// Outer is the visit to the nearest guard around this one, or nil. It stays valid until this one has left.
	Outer *Visit[T]

	// The bucket's lock guards these.
	next *Visit[T]
	// claimed says that an inner guard has met the request, and inUse that it may still read this visit.
	claimed, inUse bool
}

// Table holds the visits of the requests in progress. The zero Table is ready.
type Table[T any] struct {
	buckets [1 << bucketBits]bucket[T]
}

// bucket lists visits from the newest.
type bucket[T any] struct {
	mu   sync.Mutex
	head atomic.Pointer[Visit[T]]
}

func (t *Table[T]) bucketOf(id *ID) *bucket[T] {
	return &t.buckets[uint64(uintptr(id.response))*0x9e3779b97f4a7c15>>(64-bucketBits)]
}

// Claim returns the innermost visit of a request, or nil. Each visit can be claimed once, since a request
// goes down one path. Whatever comes down it a second time is another request, however like the first,
// and is told that the visit is taken.
func (t *Table[T]) Claim(id *ID) (_ *Visit[T], taken bool) {
	b := t.bucketOf(id)
	if b.head.Load() == nil {
		return nil, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for v := b.head.Load(); v != nil; v = v.next {
		if id.continues(&v.ID) {
			if v.claimed {
				return nil, true
			}
			v.claimed, v.inUse = true, true
			return v, false
		}
	}
	return nil, false
}

// Enter adds a visit, whose Outer came from [Table.Claim].
func (t *Table[T]) Enter(v *Visit[T]) {
	b := t.bucketOf(&v.ID)
	b.mu.Lock()
	v.claimed, v.inUse, v.next = false, false, b.head.Load()
	b.head.Store(v)
	b.mu.Unlock()
}

// Leave removes a visit if it is there. It reports whether the visit's memory can be
// reused, as it cannot if a timeout has left an inner guard's handler running.
func (t *Table[T]) Leave(v *Visit[T]) (reusable bool) {
	b := t.bucketOf(&v.ID)
	b.mu.Lock()
	if before := b.head.Load(); before == v {
		b.head.Store(v.next)
	} else {
		for before != nil && before.next != v {
			before = before.next
		}
		if before != nil {
			before.next = v.next
		}
	}
	v.next, reusable = nil, !v.inUse
	if v.Outer != nil {
		v.Outer.inUse = v.inUse
	}
	b.mu.Unlock()
	return reusable
}

// Release ends the claim of a request that a guard has stopped, and so will not enter.
func (t *Table[T]) Release(claimed *Visit[T]) {
	b := t.bucketOf(&claimed.ID)
	b.mu.Lock()
	defer b.mu.Unlock()
	claimed.inUse = false
}

// Search shows found a request's visits from the innermost, until it returns true. None can leave meanwhile.
func (t *Table[T]) Search(id *ID, found func(*Visit[T]) bool) {
	b := t.bucketOf(id)
	b.mu.Lock()
	defer b.mu.Unlock()
	for v := b.head.Load(); v != nil; v = v.next {
		if id.continues(&v.ID) && found(v) {
			return
		}
	}
}
