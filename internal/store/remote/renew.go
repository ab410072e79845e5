package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/store"
)

const (
	// renewEvery leaves a lease most of its term to ride out an outage.
	renewEvery = 5 * time.Second
	// roundEvery is also how soon a renewal or a release is tried again.
	roundEvery = time.Second
	// renewAtOnce keeps a round from holding up the requests that share its server.
	renewAtOnce = 256
)

// renew is one round: it sends the renewals and releases that are due. It starts
// the timer for the next only if leases remain.
func (r *remote) renew() {
	for some := range slices.Chunk(r.leases.due(), renewAtOnce) {
		changes := r.leases.sending(some)
		var calls sync.WaitGroup
		for _, group := range r.groups(len(changes), func(i int) store.Target { return changes[i].Target }) {
			calls.Go(func() { r.sendLeases(pick(changes, group)) })
		}
		calls.Wait()
	}
	r.leases.mu.Lock()
	defer r.leases.mu.Unlock()
	if r.leases.renewing = len(r.leases.byID) > 0; r.leases.renewing {
		time.AfterFunc(roundEvery, r.renew)
	} else {
		r.leases.byID = nil // a map never shrinks
	}
}

func (r *remote) sendLeases(changes []store.Adjustment) {
	// An observer's panic has no request to go to here, and must not end the process.
	defer func() { _ = recover() }()
	ctx := context.Background()
	if r.call(ctx, func() error { _, err := r.backend.Adjust(ctx, changes); return err }) == nil {
		for i := range changes {
			r.leases.done(&changes[i])
		}
	}
}

// due gives up on a release once its lease has lapsed anyway.
func (ls *leases) due() (ids []uint64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := time.Now()
	for id, l := range ls.byID {
		if l.next.Kind == store.Release && now.Sub(l.released) > LeaseTerm {
			delete(ls.byID, id)
		} else if !l.due.After(now) {
			ids = append(ids, id)
		}
	}
	return ids
}

// sending returns what to tell the server of some leases. From here on, a release
// may get there before a renewal.
func (ls *leases) sending(ids []uint64) (changes []store.Adjustment) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, id := range ids {
		if l := ls.byID[id]; l != nil {
			if l.next.Kind == store.Renew {
				l.onServer, l.next.Races = true, true
			}
			changes = append(changes, l.next)
		}
	}
	return changes
}
