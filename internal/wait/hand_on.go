package wait

import (
	"context"

	"github.com/weir-go/weir/internal/background"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// Under overload, a window's first waiter is the one with the least time left, and it is often gone
// before a server answers. Refunding it would only let the next do the same, and nobody would be
// served. So an admission belongs to the list, and goes to whoever is first when it comes.

// askForList asks the store for w's cost. If ctx ends first, the call goes on without w.
func (g *Gate) askForList(ctx context.Context, l *waitList, w *windowWaiter) (store.Result, error) {
	gone := ctx.Done()
	if _, inMemory := g.Store.(store.Local); inMemory || gone == nil {
		return g.charge(ctx, l.key, w.cost)
	}
	values := &remote.CallerValues{Caller: ctx}
	defer values.Release()
	var r store.Result
	answered := make(chan error) // unbuffered, so that the answer has one owner
	go background.Run(g.Log, func() {
		err := background.Catch(func() (err error) {
			r, err = g.charge(values.Context(), l.key, w.cost)
			return err
		})
		select {
		case answered <- err:
		case <-gone:
			defer l.endAsking(w.cost, r.Remaining)
			if err == nil && r.Allowed {
				g.handOn(l, w.cost, &r)
			}
		}
	})
	select {
	case err := <-answered:
		return r, err
	case <-gone:
		w.asking = false // the call still counts as asking, until it ends
		return store.Result{}, ctx.Err()
	}
}

func (l *waitList) endAsking(cost, room int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asking, l.room = l.asking-cost, room
	l.advance()
}

// handOn gives an admission of some units to the first waiters, as far as it covers them, and refunds the rest.
func (g *Gate) handOn(l *waitList, units int64, r *store.Result) {
	l.mu.Lock()
	for e := l.waiting.Front(); e != nil && e.Value.(*windowWaiter).cost <= units; e = l.waiting.Front() {
		w := e.Value.(*windowWaiter)
		units -= w.cost
		l.dequeue(w, r)
	}
	l.mu.Unlock()
	g.refund(l.key, units, r)
}
