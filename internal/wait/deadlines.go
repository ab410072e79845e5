package wait

import "container/heap"

// deadlines is a heap of a list's waiters, soonest deadline first, so that a denial
// finds those whom it outlasts without visiting the rest.
type deadlines []*windowWaiter

func (d *deadlines) add(w *windowWaiter) {
	if !w.deadline.IsZero() {
		heap.Push(d, w)
	}
}

func (d *deadlines) remove(w *windowWaiter) {
	if w.index > 0 {
		heap.Remove(d, w.index-1)
	}
}

func (d *deadlines) Len() int           { return len(*d) }
func (d *deadlines) Less(i, j int) bool { return (*d)[i].deadline.Before((*d)[j].deadline) }

func (d *deadlines) Swap(i, j int) {
	h := *d
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i+1, j+1
}

func (d *deadlines) Push(x any) {
	w := x.(*windowWaiter)
	*d = append(*d, w)
	w.index = len(*d)
}

func (d *deadlines) Pop() any {
	h, last := *d, len(*d)-1
	w := h[last]
	h[last], w.index, *d = nil, 0, h[:last]
	return w
}
