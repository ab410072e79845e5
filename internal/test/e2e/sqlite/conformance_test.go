package sqlite

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/recorded"
	"github.com/weir-go/weir/internal/test/testkit"
)

// The store has no algorithms of its own, so simulated clients would find nothing that they do not in memory.
func TestSQLiteConforms(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		var mu sync.Mutex
		stores, names := map[*testkit.Clock]core.Option{}, 0
		conformance.RunBrief(f.T, func(t *testing.T, clock *testkit.Clock) []core.Option {
			mu.Lock()
			defer mu.Unlock()
			if _, ok := stores[clock]; !ok { // each clock has its own file, or it would sweep another's rows
				stores[clock] = onClock(f.another(t).migrated(quick), clock)
			}
			names++
			return []core.Option{stores[clock], core.WithName(fmt.Sprint("test", names)), testkit.WithStoreClock(clock.Now)}
		})
	})
}

type storedRow struct {
	Key, State string
	Expires    int64
}

func TestRecordedRowsAreStillRead(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		admin, clock := f.open(quick), new(testkit.Clock)
		// The table is as it was first made, whatever Migrate would make now.
		f.run(admin, "CREATE TABLE weir_v1 (key TEXT PRIMARY KEY, state TEXT NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID")
		recorded.Open(f.T, "testdata/v1.json", recorded.Server[storedRow]{
			Clock: clock, Store: onClock(f.migrated(quick), clock),
			Dump: func() (rows []storedRow) {
				all := query[string](f, admin, "SELECT json_group_array(json_object('Key', key, 'State', state, 'Expires', expires)) FROM weir_v1")
				testkit.NoError(f, json.Unmarshal([]byte(all), &rows))
				// A lease's own row is read only by the process that holds it, so no later release meets one.
				return slices.DeleteFunc(rows, func(row storedRow) bool { return strings.HasPrefix(row.State, `{"lease":`) })
			},
			Restore: func(rows []storedRow) {
				f.run(admin, "DELETE FROM weir_v1")
				for _, row := range rows {
					f.run(admin, "INSERT INTO weir_v1 (key, state, expires) VALUES (?, ?, ?)", row.Key, row.State, row.Expires)
				}
			},
		})
	})
}
