package pgstore

import (
	"context"
	"database/sql"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// maxConnections is also how many idle connections database/sql keeps by default.
const maxConnections = 2

// pool is the connections that all the stores on one sql.DB may use between them.
type pool struct {
	db *sql.DB
	*usage
}

// usage is what those stores share.
type usage struct {
	// A channel is full while its connection is in use.
	inUse [maxConnections]chan struct{}
	// handshakes counts those under way, and abandoned those that have outlasted their deadline.
	handshakes, abandoned atomic.Int32
	connectedAt           atomic.Pointer[time.Time]
}

var usageByDB sync.Map // of *usage by weak.Pointer[sql.DB]

func poolOf(db *sql.DB) pool {
	key := weak.Make(db)
	shared, known := usageByDB.LoadOrStore(key, &usage{inUse: [...]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}})
	if !known {
		runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { usageByDB.Delete(key) }, key)
	}
	return pool{db, shared.(*usage)}
}

// Connections leaves the application at least half of its connections, if it has more than one.
func (p pool) Connections() int {
	if most := p.db.Stats().MaxOpenConnections; most > 0 && most < 2*maxConnections {
		return 1
	}
	return maxConnections
}

func (p pool) Connecting(since time.Time) bool {
	if p.handshakes.Load() > 0 {
		return true
	}
	at := p.connectedAt.Load()
	return at != nil && at.After(since)
}

// acquire waits for the right to use one connection. Those who will queue for a busy row leave the second to others.
func (p pool) acquire(ctx context.Context, queues bool) (release func(), _ error) {
	first, second := p.inUse[0], p.inUse[1]
	if queues || p.Connections() == 1 {
		second = nil
	}
	select {
	case first <- struct{}{}:
		return func() { <-first }, nil
	case second <- struct{}{}:
		return func() { <-second }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
