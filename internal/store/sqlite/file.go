package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"sync"
	"time"
	"weak"
)

// SQLite's own wait for a lock sleeps for up to 100 ms at a time, so a busy process would
// starve the others. Here a process that waits asks again after each poll. One that has had
// the lock for a whole turn rests for several polls, which lets a rival take it.
const (
	poll = 500 * time.Microsecond
	rest = 2 * time.Millisecond
	// A turn is long while nobody else has been seen for rivalMemory.
	shortTurn, longTurn = 4 * time.Millisecond, 100 * time.Millisecond
	rivalMemory         = time.Second
	// minTries keeps a stall of this process from passing for a locked file.
	minTries = 20
	// sessionLifetime bounds how long the application's pool is a connection short.
	sessionLifetime = time.Second
)

// file is what all the stores on one sql.DB share, so that they use one connection between them.
type file struct {
	db *sql.DB
	// inUse is full while a transaction runs, and guards the rest.
	inUse   chan struct{}
	session *session
	disk    disk
	// A turn is a run of transactions with no rest between them.
	turnBegan, turnEnded time.Time
	// metRival is when this process last found the lock taken.
	metRival time.Time
}

var files sync.Map // of weak.Pointer[file] by weak.Pointer[sql.DB]

func fileOf(db *sql.DB) *file {
	key, f := weak.Make(db), &file{db: db, inUse: make(chan struct{}, 1)}
	for {
		known, found := files.LoadOrStore(key, weak.Make(f))
		if !found {
			runtime.AddCleanup(f, func(self weak.Pointer[file]) { files.CompareAndDelete(key, self) }, weak.Make(f))
			return f
		}
		if other := known.(weak.Pointer[file]).Value(); other != nil {
			return other
		}
		files.CompareAndDelete(key, known)
	}
}

// transact runs work under the file's write lock. There is no reply to lose, so after an error nothing has changed.
func (f *file) transact(ctx context.Context, timeout time.Duration, work func(*session) error) error {
	select {
	case f.inUse <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	committed := false
	defer func() {
		f.end(committed)
		<-f.inUse
	}()
	// It gives up before its callers do, so that they are told why.
	if err := f.begin(ctx, timeout*3/4); err != nil {
		return err
	}
	if err := work(f.session); err != nil {
		return err
	}
	if err := f.session.exec("COMMIT"); err != nil {
		return cannotWrite(err)
	}
	committed = true
	return nil
}

func (f *file) begin(ctx context.Context, patience time.Duration) error {
	if f.session == nil {
		s, err := openSession(ctx, f.db)
		if err != nil {
			return fmt.Errorf("its file cannot be opened, so check the path, and the rights to the file and its folder: %w", err)
		}
		if f.disk.replaced(s.path) {
			s.close(false)
			f.discardIdle(ctx)
			return errReplaced
		}
		f.session = s
		time.AfterFunc(sessionLifetime, func() { f.release(context.Background(), s) })
	}
	f.session.ctx = context.WithoutCancel(ctx) // a driver starts a goroutine for each statement that can be canceled
	f.letRivalsIn()
	start := time.Now()
	f.disk.trimWAL(f.session, min(patience/4, trimPatience))
	for tries := 1; ; tries++ {
		err := f.session.exec("BEGIN IMMEDIATE")
		if err == nil {
			return nil
		}
		if time.Since(start) > patience && tries >= minTries {
			return fmt.Errorf("its file is locked or read-only, so end any long transaction on it, or %s: %w", makeWritable, err)
		}
		time.Sleep(poll)
		f.metRival = time.Now()
		f.turnBegan = f.metRival
	}
}

// discardIdle closes the pool's idle connections, since each keeps to the file that it first opened.
func (f *file) discardIdle(ctx context.Context) {
	for range f.db.Stats().Idle {
		if s, err := borrow(ctx, f.db, 0); err == nil {
			s.close(false)
		}
	}
}

func (f *file) letRivalsIn() {
	now, turn := time.Now(), longTurn
	if now.Sub(f.metRival) < rivalMemory {
		turn = shortTurn
	}
	idle := now.Sub(f.turnEnded)
	if idle >= rest || now.Sub(f.turnBegan) > turn {
		time.Sleep(rest - idle)
		f.turnBegan = time.Now()
	}
}

// end discards a connection that has failed, which rolls back, and lets the next one find the
// file as it is by then. It gives a sound one back only if the pool has no other to offer.
func (f *file) end(committed bool) {
	f.turnEnded = time.Now()
	if f.session == nil {
		return
	}
	if pool := f.db.Stats(); !committed || pool.InUse == pool.MaxOpenConnections {
		f.session.close(committed)
		f.session = nil
	}
}

// release gives a session back to the pool, unless that has been done. A nil s is whichever is open.
func (f *file) release(ctx context.Context, s *session) {
	select {
	case f.inUse <- struct{}{}:
	case <-ctx.Done():
		return
	}
	defer func() { <-f.inUse }()
	if f.session != nil && (s == nil || s == f.session) {
		f.session.close(true)
		f.session = nil
	}
}
