package wait

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// A place is the stretch of a bucket's future in which one unit drains. When the store
// admits a caller for later, it promises this instance as many places as the caller's cost.
// places holds those of one key, and who waits for them. Its instants are on the store's clock.
//
// A place belongs to the instance, not to the waiter who was charged for it. So
// when one leaves, the others move up, and what is vacant gathers at the end.
// Nobody moves back, and no place is used twice, so the pace holds.
type places struct {
	limit algo.Spec
	// spans is in order. What lies between two is another instance's.
	spans []*span
}

// span is consecutive places. Its waiters fill it from the front.
type span struct {
	// end is when its last unit will have drained.
	end int64
	// units counts its places, and taken those that have a waiter.
	units, taken int64
	waiters      list.List // of *waiter
}

// waiter is a caller who has been admitted, and waits to start.
type waiter struct {
	cost int64
	// The places that it was promised end at promisedEnd, and it may start at due.
	promisedEnd int64
	due         time.Time
	// gain is how much sooner than due its timer is set for.
	gain  time.Duration
	timer *time.Timer

	span    *span
	element *list.Element
}

func (s *span) vacant() int64 { return s.units - s.taken }

func (s *span) first() *waiter {
	if e := s.waiters.Front(); e != nil {
		return e.Value.(*waiter)
	}
	return nil
}

// push moves w to the back of s.
func (s *span) push(w *waiter) {
	if w.span != nil {
		w.span.remove(w)
	}
	w.span, w.element = s, s.waiters.PushBack(w)
	s.taken += w.cost
}

func (s *span) remove(w *waiter) {
	s.waiters.Remove(w.element)
	s.taken -= w.cost
}

// compareInstants allows for the rounding of a unit that is not a whole number of nanoseconds.
func compareInstants(a, b int64) int {
	if d := a - b; d < -1 || d > 1 {
		return cmp.Compare(a, b)
	}
	return 0
}

// gap is positive if there are places between two spans, and negative if they overlap.
func (p *places) gap(a, b *span) int {
	return compareInstants(b.end-p.limit.TimeFor(b.units), a.end)
}

// add reports false, and adds nothing, if the store has promised part of s before.
func (p *places) add(s *span) bool {
	i, _ := slices.BinarySearchFunc(p.spans, s.end, func(s *span, end int64) int { return cmp.Compare(s.end, end) })
	if i > 0 && p.gap(p.spans[i-1], s) < 0 || i < len(p.spans) && p.gap(s, p.spans[i]) < 0 {
		return false
	}
	p.spans = slices.Insert(p.spans, i, s)
	p.merge(i + 1)
	p.merge(i)
	return true
}

// merge joins span i to the one before, if they touch.
func (p *places) merge(i int) {
	if i == 0 || i == len(p.spans) || p.gap(p.spans[i-1], p.spans[i]) != 0 {
		return
	}
	a, b := p.spans[i-1], p.spans[i]
	a.end, a.units = b.end, a.units+b.units
	for w := b.first(); w != nil; w = b.first() {
		a.push(w)
	}
	p.spans = slices.Delete(p.spans, i, i+1)
}

// expire forgets the vacant places whose time has passed.
func (p *places) expire(now int64) {
	p.spans = slices.DeleteFunc(p.spans, func(s *span) bool {
		if s.taken == 0 {
			s.units = min(s.units, p.limit.UnitsIn(max(s.end-now, 0)))
		}
		return s.units == 0
	})
}

// moveUp puts the waiters, in order, in the earliest spans that have room for them.
func (p *places) moveUp() {
	to := 0
	for from, s := range p.spans {
		for w := s.first(); w != nil && to < from; w = s.first() {
			if p.spans[to].vacant() >= w.cost {
				p.spans[to].push(w)
			} else {
				to++
			}
		}
	}
	// Only the first waiter of a span has its timer set. The others get theirs as they come to the front.
	for _, s := range p.spans {
		if w := s.first(); w != nil {
			if gain := time.Duration(w.promisedEnd - s.end + p.limit.TimeFor(s.units-w.cost)); gain > w.gain {
				w.gain = gain
				w.timer.Reset(time.Until(w.due) - gain)
			}
		}
	}
}

func (p *places) anyVacant() bool {
	return slices.ContainsFunc(p.spans, func(s *span) bool { return s.vacant() > 0 })
}

// dropVacant gives up the vacant places that end at an instant, and counts their units.
func (p *places) dropVacant(end int64) int64 {
	i := slices.IndexFunc(p.spans, func(s *span) bool { return compareInstants(s.end, end) == 0 })
	if i < 0 {
		return 0
	}
	s := p.spans[i]
	units := s.vacant()
	s.end, s.units = end-p.limit.TimeFor(units), s.taken
	return units
}
