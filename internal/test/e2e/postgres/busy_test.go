package postgres

import (
	"database/sql"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// This is 200 requests a second, 5 ms away and with the default timeout, at half speed for the sake of a busy machine.
func TestAFleetTakesTurnsAtAHotRow(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(t *testing.T, open opener) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.NoError(t, err)
		far := redistest.NewProxy(l, pgtest.Start(t, "fsync=off").Addr, 10*time.Millisecond)
		t.Cleanup(far.Close)
		var fleet [16]*core.Guard
		for i := range fleet {
			fleet[i] = core.NewGuard([]core.Rule{
				{Name: "all", Key: keyfunc.Global(), Limit: core.SlidingLog(300, time.Hour)},
				{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(300, time.Hour)},
			}, on(migrated(t, open(pgtest.URL(far.Addr))), pgstore.WithTimeout(time.Second))...)
		}
		admitted := testkit.CountParallel(500, func(i int) bool {
			time.Sleep(time.Duration(i) * 10 * time.Millisecond)
			return testkit.Admits(fleet[i%len(fleet)], 1, testkit.Get(fmt.Sprint("203.0.113.", i%251))) == 1
		})
		if admitted < 300 || admitted > 315 {
			t.Errorf("a limit of 300 admitted %d", admitted)
		}
	})
}

func awaitLockWait(t *testing.T, db *sql.DB) {
	t.Helper()
	testkit.Eventually(t, soon, "a wait for a lock", func() bool { return query[bool](t, db, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted") })
}

func TestAFrozenInstanceKeepsARowForFiveSecondsAtMost(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, open opener) {
		t.Parallel()
		server, limit := pgtest.Start(t, "fsync=off"), core.SlidingLog(5, time.Hour)
		db, relay := migrated(t, open(pgtest.URL(server.Addr))), pgtest.NewRelay(t, server.Addr)
		frozen := core.NewLimiter(limit, on(open(pgtest.URL(relay.Addr)), patient)...)
		relay.HoldBack(`"state":`)
		go frozen.Allow(t.Context(), "k") //nolint:errcheck // it never gets to charge
		testkit.Eventually(t, soon, "the lock", func() bool {
			return query[bool](t, db, "SELECT count(*) > 0 FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL")
		})
		go frozen.Allow(t.Context(), "k") //nolint:errcheck // it is next in line when the instance freezes
		awaitLockWait(t, db)
		relay.Silence()

		l := core.NewLimiter(limit, on(db, pgstore.WithTimeout(6*time.Second), strict)...)
		testkit.Equal(t, "what is left", allow(t, l, "k").Remaining, 4)
	})
}

func TestABusyRowHoldsUpNoOtherAndIsNoOutage(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, open opener) {
		t.Parallel()
		url := start(t)
		admin := migrated(t, open(url))
		for _, c := range []struct {
			name, lock  string
			connections int
		}{
			{"locked", "SELECT FROM weir_v1 FOR UPDATE", 4},
			{"not yet committed", "INSERT INTO weir_v1 SELECT * FROM deleted", 4},
			{"with one connection", "SELECT FROM weir_v1 FOR UPDATE", 1},
		} {
			db := open(url)
			db.SetMaxOpenConns(c.connections)
			l := core.NewLimiter(core.SlidingLog(1000, time.Hour), on(db, pgstore.WithTimeout(1500*time.Millisecond), strict)...)
			run(t, admin, "DROP TABLE IF EXISTS deleted; DELETE FROM weir_v1")
			for i := range 3 {
				allow(t, l, fmt.Sprint("busy", i))
			}
			if c.name == "not yet committed" {
				run(t, admin, "CREATE TABLE deleted AS TABLE weir_v1; DELETE FROM weir_v1")
			}
			tx, err := admin.Begin()
			testkit.NoError(t, err)
			_, err = tx.Exec(c.lock)
			testkit.NoError(t, err)

			_, err = l.Allow(t.Context(), "busy0")
			testkit.Contains(t, fmt.Sprint(c.name, ", with no other traffic: ", err), "a row is locked")
			testkit.Equal(t, c.name+": answered", testkit.CountParallel(200, func(i int) bool {
				time.Sleep(time.Duration(i/2) * 5 * time.Millisecond)
				_, err := l.Allow(t.Context(), []string{fmt.Sprint("free", i), fmt.Sprint("busy", i%3)}[i%2])
				return err == nil
			}), 100)
			testkit.NoError(t, tx.Commit())
			testkit.Equal(t, c.name+": left, since no late request was charged", allow(t, l, "busy0").Remaining, 998)
		}
	})
}
