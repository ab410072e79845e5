package rows

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxContested is small, since a database may spend a scarce lock on each.
	maxContested = 16
	// maxWait and maxQueue bound the waits of a store with a long timeout. A process
	// that freezes while it waits may still be given the row, and then keeps it from others.
	maxWait, maxQueue = 100 * time.Millisecond, time.Second
	forgetBusyAfter   = 5 * time.Second
)

// busyRows is the rows that a transaction has given up on, and when. Their jobs are kept
// apart from the rest, and queue for them in one transaction at a time.
type busyRows map[Key]time.Time

func (b busyRows) has(key Key) bool {
	_, ok := b[key]
	return ok
}

func (b busyRows) blocks(j *job) bool { return len(b) > 0 && slices.ContainsFunc(j.keys, b.has) }

// update records which of some rows are busy.
func (b busyRows) update(keys, busy []Key) {
	now := time.Now()
	maps.DeleteFunc(b, func(_ Key, at time.Time) bool { return now.Sub(at) > forgetBusyAfter })
	for _, key := range keys {
		delete(b, key)
	}
	for _, key := range busy {
		b[key] = now
	}
}

// claim contests the rows that are busy, or else all of a few, or else those that several jobs want.
func (b busyRows) claim(jobs []*job, timeout time.Duration) Claim {
	var keys []Key
	for _, j := range jobs {
		keys = append(keys, j.keys...)
	}
	slices.Sort(keys)
	c := Claim{Wait: min(timeout/10, maxWait)}
	var busy, shared []Key
	for i, key := range keys {
		if i > 0 && key == keys[i-1] {
			shared = append(shared, key)
			continue
		}
		c.Keys = append(c.Keys, key)
		if b.has(key) {
			busy = append(busy, key)
		}
	}
	switch {
	case len(busy) > 0:
		c.Contested, c.Queue = busy, min(timeout, maxQueue)
	case len(c.Keys) > maxContested:
		c.Contested = slices.Compact(shared)
	default:
		c.Contested = c.Keys
	}
	c.Contested = c.Contested[:min(len(c.Contested), maxContested)]
	return c
}
