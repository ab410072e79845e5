package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/background"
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
func (ls *leases) renew() {
	for some := range slices.Chunk(ls.due(), renewAtOnce) {
		changes := ls.sending(some)
		var calls sync.WaitGroup
		for _, group := range byShard(ls.backend, changes) {
			calls.Go(func() {
				background.Run(ls.log, func() { _, _ = ls.send(context.Background(), pick(changes, group)) }) // the next round tries again
			})
		}
		calls.Wait()
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.renewing = len(ls.byID) > 0
	if ls.renewing {
		time.AfterFunc(roundEvery, ls.renew)
	} else {
		ls.byID = nil // a map never shrinks
	}
}

// due gives up on a release once its lease has lapsed anyway.
func (ls *leases) due() (ids []uint64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now := time.Now()
	for id, l := range ls.byID {
		if !l.released.IsZero() && now.Sub(l.released) > LeaseTerm {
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
		l := ls.byID[id]
		if l == nil {
			continue
		}
		if l.released.IsZero() {
			l.onServer, l.racing = true, true
		}
		changes = append(changes, l.change())
	}
	return changes
}
