package postgres

import (
	"database/sql"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// fillPool leaves db with n connections, all idle.
func fillPool(t *testing.T, db *sql.DB, n int) {
	db.SetMaxOpenConns(n)
	db.SetMaxIdleConns(n)
	for range n {
		conn, err := db.Conn(t.Context())
		testkit.NoError(t, err)
		defer conn.Close()
	}
}

func TestTheStoreFollowsItsAddressToANewPrimary(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		old         string
		connections int
	}{{"read-only", 20}, {"standby", 20}, {"silent", 20}, {"silent", 1}} {
		t.Run(c.old, func(t *testing.T) {
			t.Parallel()
			eachDriver(t, func(t *testing.T, open opener) {
				old, next := pgtest.Start(t, "fsync=off"), pgtest.Start(t, "fsync=off")
				admin, primary := migrated(t, open(pgtest.URL(old.Addr))), migrated(t, open(pgtest.URL(next.Addr)))
				if c.old == "standby" {
					testkit.NoError(t, old.Demote())
				}
				relay := pgtest.NewRelay(t, old.Addr)
				db := open(pgtest.URL(relay.Addr))
				fillPool(t, db, c.connections)
				l := core.NewLimiter(core.SlidingLog(1000, time.Hour), on(db)...)
				switch c.old {
				case "silent":
					awaitStore(t, l)
					relay.Silence()
				case "read-only":
					run(t, admin, "ALTER SYSTEM SET default_transaction_read_only = on")
					run(t, admin, "SELECT pg_reload_conf()")
				}
				relay.Move(next.Addr, 0)
				testkit.Eventually(t, 12*time.Second, "a charge on the new primary", func() bool {
					return !allow(t, l, "k").Degraded && query[bool](t, primary, "SELECT count(*) > 0 FROM weir_v1 WHERE state LIKE '%sliding-log%'")
				})
			})
		})
	}
}

func TestAHandshakeThatNeverEndsIsGivenUp(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, open opener) {
		t.Parallel()
		server := pgtest.Start(t, "fsync=off")
		migrated(t, open(pgtest.URL(server.Addr)))
		relay := pgtest.NewRelay(t, server.Addr)
		relay.Silence()
		db := open(pgtest.URL(relay.Addr))
		l := core.NewLimiter(core.SlidingLog(5, time.Hour), on(db)...)
		testkit.Equal(t, "degraded", allow(t, l, "k").Degraded, true)
		testkit.Eventually(t, soon, "a probe to connect too", func() bool { return db.Stats().OpenConnections >= 2 })
		time.Sleep(100 * time.Millisecond) // for the relay to accept it
		relay.Move(server.Addr, 0)
		awaitStore(t, l)
	})
}

func TestANewConnectionGetsTimeForItsHandshake(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, open opener) {
		t.Parallel()
		const timeout = time.Second
		server := pgtest.Start(t, "fsync=off")
		migrated(t, open(pgtest.URL(server.Addr)))
		relay := pgtest.NewRelay(t, server.Addr)
		relay.Move(server.Addr, timeout*5/4)
		l := core.NewLimiter(core.SlidingLog(50, time.Hour), on(open(pgtest.URL(relay.Addr)), pgstore.WithTimeout(timeout), strict)...)
		testkit.Equal(t, "decided by the database", testkit.CountParallel(10, func(i int) bool {
			time.Sleep(time.Duration(i) * 20 * time.Millisecond)
			_, err := l.Allow(t.Context(), "k")
			return err == nil
		}), 10)
	})
}
