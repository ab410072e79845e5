package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

var errNoFile = errors.New("the database is in memory or temporary, so it would not outlast the process, and each connection may see another; " +
	"give sql.Open the path of a file, or use core.WithMemoryStore in place of a store")

// session is a connection that is kept out of the pool, with its prepared statements.
type session struct {
	conn *sql.Conn
	ctx  context.Context
	// path is the file's, once useWAL has been called.
	path string
	// busyTimeout is the connection's own, which it gets back with the pool.
	busyTimeout time.Duration
	prepared    map[string]*sql.Stmt
}

// borrow takes a connection, and gives it another busy timeout.
func borrow(ctx context.Context, db *sql.DB, busyTimeout time.Duration) (*session, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn, ctx: ctx, prepared: map[string]*sql.Stmt{}}
	var milliseconds int64
	err = conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&milliseconds)
	s.busyTimeout = time.Duration(milliseconds) * time.Millisecond
	if err := errors.Join(err, s.setBusyTimeout(busyTimeout)); err != nil {
		s.close(false)
		return nil, err
	}
	return s, nil
}

// openSession also turns WAL on, for a file that was not made by Migrate. If that fails, the next session tries again.
func openSession(ctx context.Context, db *sql.DB) (*session, error) {
	s, err := borrow(ctx, db, 0)
	if err != nil {
		return nil, err
	}
	if err := s.useWAL(); errors.Is(err, errNoFile) {
		s.close(true)
		return nil, err
	}
	return s, nil
}

func (s *session) setBusyTimeout(d time.Duration) error {
	_, err := s.conn.ExecContext(s.ctx, fmt.Sprint("PRAGMA busy_timeout = ", d.Milliseconds()))
	return err
}

// useWAL turns on WAL mode, in which a commit is one write to the disk and readers do not block it. The file remembers its mode.
func (s *session) useWAL() error {
	var mode string
	err := s.conn.QueryRowContext(s.ctx, "PRAGMA database_list").Scan(new(int), new(string), &s.path) // main comes first
	if err == nil {
		err = s.conn.QueryRowContext(s.ctx, "PRAGMA journal_mode = WAL").Scan(&mode)
	}
	if err == nil && (s.path == "" || mode == "memory") {
		return errNoFile
	}
	return err
}

func (s *session) statement(text string) (*sql.Stmt, error) {
	if stmt := s.prepared[text]; stmt != nil {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(s.ctx, text)
	if err == nil {
		s.prepared[text] = stmt
	}
	return stmt, err
}

func (s *session) exec(text string, args ...any) error {
	stmt, err := s.statement(text)
	if err == nil {
		_, err = stmt.ExecContext(s.ctx, args...)
	}
	return err
}

func (s *session) query(text string, args ...any) (*sql.Rows, error) {
	stmt, err := s.statement(text)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(s.ctx, args...)
}

// close gives a healthy connection back to the pool as it was, and discards any other.
func (s *session) close(healthy bool) {
	for _, stmt := range s.prepared {
		_ = stmt.Close()
	}
	s.ctx = context.Background()
	if !healthy || s.setBusyTimeout(s.busyTimeout) != nil {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = s.conn.Close()
}
