// Package sqlite is the statements and the locking of core/sqlitestore. It is apart from
// that so that tests in another module, which have the drivers, can give it a clock.
package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir-go/weir/internal/store/rows"
)

// Table is the [rows.Table] in one file.
type Table struct {
	file    *file
	timeout time.Duration
	now     func() time.Time
}

// NewTable returns the table in db, for a store with a timeout.
func NewTable(db *sql.DB, timeout time.Duration, now func() time.Time) Table {
	return Table{fileOf(db), timeout, now}
}

// Connections is one, since a file has one writer at a time.
func (Table) Connections() int { return 1 }

// Connecting is false: opening a file needs no handshake.
func (Table) Connecting(time.Time) bool { return false }

// Update locks the whole file, and reads the clock under that lock.
func (t Table) Update(ctx context.Context, claim rows.Claim, change func(map[rows.Key]string, int64) []rows.Row) (inDoubt bool, _ error) {
	return false, t.file.transact(ctx, t.timeout, func(s *session) error {
		states, err := s.read(claim.Keys)
		if err != nil {
			return fmt.Errorf("its table cannot be read; if that is missing, run sqlitestore.Migrate: %w", err)
		}
		for _, row := range change(states, t.now().UnixNano()) {
			err := s.exec(`INSERT INTO weir_v1 (key, state, expires) VALUES (?, ?, ?)
ON CONFLICT (key) DO UPDATE SET state = excluded.state, expires = excluded.expires`, string(row.Key), row.State, row.Expires)
			if err != nil {
				return cannotWrite(err)
			}
		}
		return nil
	})
}

func (s *session) read(keys []rows.Key) (map[rows.Key]string, error) {
	states := make(map[rows.Key]string, len(keys))
	for _, key := range keys {
		states[key] = rows.Fresh
	}
	list, _ := json.Marshal(keys) // they are strings
	found, err := s.query("SELECT w.key, w.state FROM json_each(?) AS wanted CROSS JOIN weir_v1 AS w ON w.key = wanted.value", string(list))
	if err != nil {
		return nil, err
	}
	defer found.Close()
	for found.Next() {
		var key, state string
		if err := found.Scan(&key, &state); err != nil {
			return nil, err
		}
		states[rows.Key(key)] = state
	}
	return states, found.Err()
}

// Sweep is a transaction like any other.
func (t Table) Sweep(ctx context.Context, after rows.Key, n int) (last rows.Key, seen, deleted int, err error) {
	err = t.file.transact(ctx, t.timeout, func(s *session) error {
		page := s.conn.QueryRowContext(s.ctx, "SELECT coalesce(max(key), ''), count(*) FROM (SELECT key FROM weir_v1 WHERE key > ? ORDER BY key LIMIT ?)", string(after), n)
		if err := page.Scan(&last, &seen); err != nil {
			return err
		}
		if err := s.exec("DELETE FROM weir_v1 WHERE key > ? AND key <= ? AND expires <= ?", string(after), string(last), t.now().Unix()); err != nil {
			return cannotWrite(err)
		}
		return s.conn.QueryRowContext(s.ctx, "SELECT changes()").Scan(&deleted)
	})
	return last, seen, deleted, err
}

// Release gives the file's connection back to the pool now, so that closing the database closes it too.
func (t Table) Release(ctx context.Context) { t.file.release(ctx, nil) }

// SQLite gives its two other files the rights that the database had when they were made.
const makeWritable = "make the file, its -wal and -shm files and their folder writable"

func cannotWrite(err error) error {
	return fmt.Errorf("it cannot be written, so free some space on its disk, or %s: %w", makeWritable, err)
}
