package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// migratePatience is how long Migrate waits for other processes, which may all be starting at once.
const migratePatience = 5 * time.Second

var errSharedFile = errors.New("the file has other tables, and the limiter's writes would make the application's fail as busy. " +
	"Give the store a file of its own, or open this one with a busy timeout and immediate transactions: " +
	"?_pragma=busy_timeout(5000)&_txlock=immediate for modernc.org/sqlite, or ?_busy_timeout=5000&_txlock=immediate for mattn/go-sqlite3")

// Migrate runs schema, unless the table is there. It changes nothing in a file that it refuses.
func Migrate(ctx context.Context, db *sql.DB, schema string) error {
	var own, others int
	s, err := borrow(ctx, db, migratePatience)
	if err == nil {
		defer s.close(true)
		err = s.conn.QueryRowContext(ctx, `SELECT count(*) FILTER (WHERE name = 'weir_v1'), count(*) FILTER (WHERE name <> 'weir_v1')
FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`).Scan(&own, &others)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the file cannot be read as an SQLite database, so check its path, and that its folder exists and is writable: %w", err)
	case others > 0 && s.busyTimeout == 0:
		return errSharedFile
	}
	// SQLite does not wait for the lock that turning WAL on needs.
	for start := time.Now(); ; time.Sleep(10 * poll) {
		err := s.useWAL()
		if err == nil && own == 0 {
			_, err = s.conn.ExecContext(ctx, schema)
		}
		if err == nil || errors.Is(err, errNoFile) || ctx.Err() != nil {
			return err
		}
		if time.Since(start) > migratePatience {
			return cannotWrite(err)
		}
	}
}
