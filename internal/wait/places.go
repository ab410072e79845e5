package wait

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// stepsPerChange is the work that each change to a queue may spend on moving everybody up.
const stepsPerChange = 16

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
	// waiters is in the order of their spans.
	waiters list.List // of *waiter
	// vacant counts the places that have no waiter.
	vacant int64
	// steps counts the spans and waiters that changes have visited, and allowance what they could have.
	steps, allowance int
}

// span is consecutive places. Its waiters fill it from the front.
type span struct {
	// end is when its last unit will have drained.
	end int64
	// units counts its places, and taken those that have a waiter.
	units, taken int64
	// mergedInto is the span that has taken over its places and its waiters.
	mergedInto *span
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

// home is the span that w has its places in.
func (w *waiter) home() *span {
	for w.span.mergedInto != nil {
		w.span = w.span.mergedInto
	}
	return w.span
}

func (w *waiter) moveTo(s *span) {
	w.home().taken -= w.cost
	w.span, s.taken = s, s.taken+w.cost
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

// add takes some vacant places, and gives them to w unless that is nil.
// It reports false, and adds nothing, if the store has promised any of them before.
func (p *places) add(end, units int64, w *waiter) bool {
	s := &span{end: end, units: units}
	i, _ := p.find(end)
	if i > 0 && p.gap(p.spans[i-1], s) < 0 || i < len(p.spans) && p.gap(s, p.spans[i]) < 0 {
		return false
	}
	p.spans = slices.Insert(p.spans, i, s)
	p.vacant += units
	if w != nil {
		p.seat(w, s)
	}
	p.merge(i + 1)
	p.merge(i)
	return true
}

func (p *places) find(end int64) (i int, found bool) {
	return slices.BinarySearchFunc(p.spans, end, func(s *span, end int64) int { return compareInstants(s.end, end) })
}

// seat passes only the waiters whose replies overtook w's.
func (p *places) seat(w *waiter, s *span) {
	w.span, s.taken, p.vacant = s, w.cost, p.vacant-w.cost
	w.element = p.waiters.PushBack(w)
	for e := w.element.Prev(); e != nil && e.Value.(*waiter).home().end > s.end; e = w.element.Prev() {
		p.waiters.MoveBefore(w.element, e)
		p.steps++
	}
}

// merge joins span i to the one before, if they touch.
func (p *places) merge(i int) {
	if i == 0 || i == len(p.spans) || p.gap(p.spans[i-1], p.spans[i]) != 0 {
		return
	}
	a, b := p.spans[i-1], p.spans[i]
	a.end, a.units, a.taken, b.mergedInto = b.end, a.units+b.units, a.taken+b.taken, a
	p.spans = slices.Delete(p.spans, i, i+1)
}

// remove takes w out. Its places go with it if it has used them.
func (p *places) remove(w *waiter, used bool) {
	p.waiters.Remove(w.element)
	w.home().taken -= w.cost
	if used {
		w.span.units -= w.cost
	} else {
		p.vacant += w.cost
	}
}

// expire forgets the vacant places at the front whose time has passed.
func (p *places) expire(now int64) {
	for len(p.spans) > 0 && p.trim(p.spans[0], now) {
		p.spans[0], p.spans = nil, p.spans[1:]
	}
}

// trim is expire for one span. It reports whether nothing is left of it.
func (p *places) trim(s *span, now int64) bool {
	p.steps++
	if s.taken == 0 {
		left := min(s.units, p.limit.UnitsIn(max(s.end-now, 0)))
		s.units, p.vacant = left, p.vacant-s.units+left
	}
	return s.units == 0
}

// moveUp follows expire. It gives the first waiter the earliest places, which is all that the
// pace needs. The others move up only so that the end can be cancelled, and that takes
// a step for each, so a long queue does it once for many changes.
func (p *places) moveUp(now int64) {
	p.allowance += stepsPerChange
	first := p.waiters.Front()
	if first == nil {
		return
	}
	w := first.Value.(*waiter)
	if p.vacant > 0 && p.steps+len(p.spans)+p.waiters.Len() <= p.allowance {
		p.spans = slices.DeleteFunc(p.spans, func(s *span) bool { return p.trim(s, now) })
		for e, rest := first, p.spans; e != nil; e = e.Next() {
			rest = p.moveWithin(e.Value.(*waiter), rest)
		}
	} else {
		p.moveWithin(w, p.spans[:min(len(p.spans), stepsPerChange)])
	}
	// The others have their timers set as they come to the front.
	if gain := time.Duration(w.promisedEnd - w.home().end + p.limit.TimeFor(w.span.units-w.cost)); gain > w.gain {
		w.gain = gain
		w.timer.Reset(time.Until(w.due) - gain)
	}
}

// moveWithin moves w up to the first of some spans that has room for it. It returns those from w's on.
func (p *places) moveWithin(w *waiter, spans []*span) []*span {
	for ; len(spans) > 0; spans = spans[1:] {
		p.steps++
		if spans[0] == w.home() || spans[0].vacant() >= w.cost {
			w.moveTo(spans[0])
			break
		}
	}
	return spans
}

// dropVacant gives up the vacant places that end at an instant, and counts their units.
func (p *places) dropVacant(end int64) int64 {
	i, found := p.find(end)
	if !found {
		return 0
	}
	s := p.spans[i]
	units := s.vacant()
	s.end, s.units, p.vacant = end-p.limit.TimeFor(units), s.taken, p.vacant-units
	if s.units == 0 {
		p.spans = slices.Delete(p.spans, i, i+1)
	}
	return units
}
