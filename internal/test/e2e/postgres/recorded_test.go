package postgres

import (
	"encoding/json"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/recorded"
	"github.com/weir-go/weir/internal/test/testkit"
)

type storedRow struct{ Key, State, Expires string }

func TestRecordedRowsAreStillRead(t *testing.T) {
	url, clock := start(t), new(testkit.Clock)
	admin := open(t, url)
	// The table is as it was first made, whatever Migrate would make now.
	run(t, admin, "CREATE TABLE weir_v1 (key uuid PRIMARY KEY, state text NOT NULL, expires timestamptz NOT NULL) WITH (fillfactor = 70)")
	recorded.Open(t, "testdata/v1.json", recorded.Server[storedRow]{
		Clock: clock, Store: core.WithStore(pgstore.New(openOnClock(t, url, clock), patient, strict)),
		Dump: func() (rows []storedRow) {
			testkit.NoError(t, json.Unmarshal(query[[]byte](t, admin, "SELECT json_agg(weir_v1 ORDER BY key) FROM weir_v1"), &rows))
			return rows
		},
		Restore: func(rows []storedRow) {
			run(t, admin, "DELETE FROM weir_v1")
			for _, row := range rows {
				_, err := admin.ExecContext(t.Context(), "INSERT INTO weir_v1 (key, state, expires) VALUES ($1, $2, $3)", row.Key, row.State, row.Expires)
				testkit.NoError(t, err)
			}
		},
	})
}
