package pgstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weir-go/weir/internal/store/rows"
)

// The statements take lists as text, which every driver can send, and keep nothing in
// the session, so that they work behind a transaction pooler.
const (
	// lockRows makes the rows that are missing. Every transaction takes its locks in one
	// order, so none can deadlock. If this process stalls, the server takes them back.
	lockRows = `INSERT INTO weir_v1 (key, state, expires)
SELECT key, '{}', 'epoch'
FROM unnest(string_to_array($1::text, ',')::uuid[]) AS key, set_config('idle_in_transaction_session_timeout', '5s', true)
ORDER BY key
ON CONFLICT (key) DO UPDATE SET expires = weir_v1.expires
RETURNING replace(key::text, '-', ''), state, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`

	// saveRows only ever updates. As an upsert, it goes by the index whatever the planner knows of the table.
	// Its DELETE only checks that right: sweeping reports no failure, and the table would grow unnoticed.
	saveRows = `WITH may_sweep AS (DELETE FROM weir_v1 WHERE false)
INSERT INTO weir_v1 (key, state, expires)
SELECT key, state, to_timestamp(expires) FROM json_to_recordset($1::text::json) AS (key uuid, state text, expires bigint)
ON CONFLICT (key) DO UPDATE SET state = excluded.state, expires = excluded.expires`

	sweepPage = `WITH page AS (SELECT key FROM weir_v1 WHERE key > $1::text::uuid ORDER BY key LIMIT $2),
deleted AS (DELETE FROM weir_v1 WHERE key = ANY (ARRAY(
	SELECT key FROM weir_v1 WHERE key = ANY (ARRAY(SELECT key FROM page)) AND expires < clock_timestamp() FOR UPDATE SKIP LOCKED
)) RETURNING 1)
SELECT coalesce(max(key::text COLLATE "C"), ''), count(*), (SELECT count(*) FROM deleted) FROM page`
)

// readCommitted lets a transaction that waited for a row see it, whatever the database's default.
var readCommitted = &sql.TxOptions{Isolation: sql.LevelReadCommitted}

// table is the [rows.Table] on PostgreSQL.
type table struct{ pool }

// Update rolls back if nothing has changed, which need not wait for the disk.
func (t table) Update(ctx context.Context, keys []rows.Key, change func(map[rows.Key]string, int64) []rows.Row) (inDoubt bool, _ error) {
	release, err := t.acquire(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	locked, err := t.lock(ctx, keys)
	for tries := 0; err != nil && tries < maxConnections && ctx.Err() == nil; tries++ {
		locked, err = t.lock(ctx, keys) // nothing has been charged, and a pooled connection may have been dead
	}
	if err != nil {
		return false, advise(err)
	}
	defer func() { _ = locked.Rollback() }()
	changed := change(locked.states, locked.now)
	if len(changed) == 0 {
		return false, nil
	}
	list, _ := json.Marshal(changed) // it has only strings and numbers
	if _, err := locked.ExecContext(ctx, saveRows, string(list)); err != nil {
		return false, advise(err)
	}
	err = locked.Commit()
	return err != nil, err
}

// transaction is some rows, from their locking to the commit.
type transaction struct {
	*sql.Tx
	states map[rows.Key]string
	// now is the database's time, once all the locks were held.
	now int64
}

// lock starts a transaction. Unless it fails, the caller must end that.
func (t table) lock(ctx context.Context, keys []rows.Key) (*transaction, error) {
	tx, err := t.db.BeginTx(ctx, readCommitted)
	if err != nil {
		return nil, err
	}
	locked := &transaction{Tx: tx, states: make(map[rows.Key]string, len(keys))}
	if err := locked.read(ctx, keys); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return locked, nil
}

func (t *transaction) read(ctx context.Context, keys []rows.Key) error {
	var list []byte
	for _, key := range keys {
		list = append(append(list, ','), key...)
	}
	found, err := t.QueryContext(ctx, lockRows, string(list[1:]))
	if err != nil {
		return err
	}
	defer found.Close()
	for found.Next() {
		var key, state string
		var microseconds int64
		if err := found.Scan(&key, &state, &microseconds); err != nil {
			return err
		}
		t.states[rows.Key(key)], t.now = state, max(t.now, microseconds*int64(time.Microsecond))
	}
	return found.Err()
}

func (t table) Sweep(ctx context.Context, after rows.Key, n int) (last rows.Key, seen, deleted int, _ error) {
	release, err := t.acquire(ctx)
	if err != nil {
		return "", 0, 0, err
	}
	defer release()
	err = t.db.QueryRowContext(ctx, sweepPage, string(after), n).Scan(&last, &seen, &deleted)
	return last, seen, deleted, err
}

// advice is by SQLSTATE.
var advice = map[string]string{
	"42P01": "its table is missing, so run pgstore.Migrate, or the statement in pgstore.Schema",
	"42501": "its user needs GRANT SELECT, INSERT, UPDATE, DELETE ON weir_v1",
}

func advise(err error) error {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && advice[coded.SQLState()] != "" {
		return fmt.Errorf("%s: %w", advice[coded.SQLState()], err)
	}
	return err
}
