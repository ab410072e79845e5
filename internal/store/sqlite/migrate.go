package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// migratePatience is how long Migrate waits for other processes, which may all be starting at once.
const migratePatience = 5 * time.Second

var errSharedFile = errors.New("the file has other tables, and the limiter's writes would make the application's fail as busy. " +
	"Give the store a file of its own, or open this one with a busy timeout and immediate transactions: " +
	"?_pragma=busy_timeout(5000)&_txlock=immediate for modernc.org/sqlite, or ?_busy_timeout=5000&_txlock=immediate for mattn/go-sqlite3")

// Migrate runs schema, unless the table is there. It changes nothing in a file that it refuses.
func Migrate(ctx context.Context, db *sql.DB, schema string) error {
	s, err := borrow(ctx, db, migratePatience)
	// The pragmas in a DSN run before there is a busy timeout. This text is SQLite's own, in every driver.
	for start := time.Now(); err != nil && strings.Contains(err.Error(), "database is locked") && time.Since(start) < migratePatience; {
		time.Sleep(10 * poll)
		s, err = borrow(ctx, db, migratePatience)
	}
	if err != nil {
		return cannotRead(err)
	}
	defer s.close(true)
	_, others, err := s.countTables()
	if err != nil {
		return cannotRead(err)
	}
	if others > 0 && s.busyTimeout == 0 {
		return errSharedFile
	}
	// SQLite's own wait does not cover turning WAL on, and it would go on
	// after another process had made the table and got busy. So wait briefly, and look again.
	if err := s.setBusyTimeout(20 * poll); err != nil {
		return err
	}
	for start := time.Now(); ; time.Sleep(10 * poll) {
		err := s.setUp(schema)
		if err == nil || errors.Is(err, errNoFile) || ctx.Err() != nil {
			return err
		}
		if time.Since(start) > migratePatience {
			return fmt.Errorf("the file is locked or cannot be written, so end any long transaction on it, free some space on its disk, or %s: %w", makeWritable, err)
		}
	}
}

func (s *session) setUp(schema string) error {
	if err := s.useWAL(); err != nil {
		return err
	}
	own, _, err := s.countTables()
	if err == nil && own == 0 {
		_, err = s.conn.ExecContext(s.ctx, schema)
	}
	return err
}

func (s *session) countTables() (own, others int, err error) {
	err = s.conn.QueryRowContext(s.ctx, `SELECT count(*) FILTER (WHERE name = 'weir_v1'), count(*) FILTER (WHERE name <> 'weir_v1')
FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`).Scan(&own, &others)
	return own, others, err
}

func cannotRead(err error) error {
	return fmt.Errorf("the file cannot be read as an SQLite database, so check its path, and that its folder exists and is writable: %w", err)
}
