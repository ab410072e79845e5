package pgstore

import (
	"context"
	"database/sql"
	"runtime"
	"sync"
	"weak"
)

// maxConnections is also how many idle connections database/sql keeps by default.
const maxConnections = 2

// pool is the connections that all the stores on one sql.DB may use between them.
type pool struct {
	db *sql.DB
	// A channel is full while its connection is in use.
	inUse [maxConnections]chan struct{}
}

var inUseByDB sync.Map // of pool.inUse by weak.Pointer[sql.DB]

func poolOf(db *sql.DB) pool {
	key := weak.Make(db)
	inUse, known := inUseByDB.LoadOrStore(key, [...]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)})
	if !known {
		runtime.AddCleanup(db, func(key weak.Pointer[sql.DB]) { inUseByDB.Delete(key) }, key)
	}
	return pool{db, inUse.([maxConnections]chan struct{})}
}

// Connections leaves the application at least half of its connections, if it has more than one.
func (p pool) Connections() int {
	if most := p.db.Stats().MaxOpenConnections; most > 0 && most < 2*maxConnections {
		return 1
	}
	return maxConnections
}

// acquire waits for the right to use one connection.
func (p pool) acquire(ctx context.Context) (release func(), _ error) {
	first, second := p.inUse[0], p.inUse[1]
	if p.Connections() == 1 {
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
