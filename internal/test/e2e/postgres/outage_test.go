package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestOutagePolicies(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	db := migrated(t, open(t, pgtest.URL(server.Addr)))
	rules := []core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(3, time.Hour)}}
	local := core.NewGuard(rules, on(db, patient)...)
	failOpen := core.NewGuard(rules, on(db, patient, pgstore.WithOutagePolicy(pgstore.FailOpen))...)
	failClosed := core.NewGuard(rules, on(db, patient, strict)...)
	testkit.Equal(t, "admitted before", testkit.Admits(local, 3, testkit.Get(ann)), 3)

	server.Crash()
	testkit.Equal(t, "a client that was used up", testkit.Admits(local, 9, testkit.Get(ann)), 0)
	testkit.Equal(t, "a new client", testkit.Admits(local, 9, testkit.Get(bob)), 3)
	testkit.Equal(t, "failing open", testkit.Admits(failOpen, 9, testkit.Get(ann)), 9)
	testkit.Equal(t, "failing closed", testkit.Send(failClosed, testkit.Get(bob)).Code, http.StatusServiceUnavailable)
	testkit.Equal(t, "Unblock fails", errors.Is(local.Unblock(t.Context(), core.Client{Address: ann}), core.ErrUnavailable), true)

	for _, g := range []*core.Guard{local, failOpen, failClosed} {
		testkit.Equal(t, "degraded", g.Status().Degraded, true)
	}
	testkit.NoError(t, server.Restart())
	for _, g := range []*core.Guard{local, failOpen, failClosed} {
		testkit.Eventually(t, soon, "the outage to end", func() bool { return !g.Status().Degraded })
		testkit.Equal(t, "the used-up client afterwards", testkit.Send(g, testkit.Get(ann)).Code, http.StatusTooManyRequests)
	}
	testkit.Equal(t, "the new client afterwards", testkit.Admits(failClosed, 9, testkit.Get(bob)), 3)
}

func TestADatabaseThatCannotCommitIsOut(t *testing.T) {
	t.Parallel()
	set := func(setting string) func(*testing.T, string) func() {
		return func(t *testing.T, url string) func() {
			admin := open(t, url+"&default_transaction_read_only=off")
			name, value, _ := strings.Cut(setting, "=")
			run(t, admin, "ALTER SYSTEM SET "+name+" = "+value)
			run(t, admin, "SELECT pg_reload_conf()")
			time.Sleep(500 * time.Millisecond) // for each of the server's processes to read it
			return func() {
				run(t, admin, "ALTER SYSTEM RESET ALL")
				run(t, admin, "SELECT pg_reload_conf()")
			}
		}
	}
	for name, begin := range map[string]func(*testing.T, string) func(){
		"a locked table":    stall,
		"read only":         set("default_transaction_read_only=on"),
		"a missing replica": set("synchronous_standby_names=absent"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			l := core.NewLimiter(core.SlidingLog(1000, time.Hour), on(migrated(t, open(t, url)))...)
			var waited atomic.Int64
			l.Observe(core.Observer{Store: func(e core.StoreEvent) {
				if e.Err != nil && e.Latency > 0 {
					waited.Add(1)
				}
			}})
			end := begin(t, url)
			testkit.Eventually(t, soon, "a request that does not wait", func() bool { // an error is no outage until a probe fails too
				testkit.Equal(t, "degraded", allow(t, l, "k").Degraded, true)
				return waited.Swap(0) == 0
			})
			for range 30 { // which outlasts the first transaction, and so meets a probe
				testkit.Equal(t, "degraded", allow(t, l, "k").Degraded, true)
				time.Sleep(100 * time.Millisecond)
			}
			testkit.Equal(t, "requests that waited after that", waited.Load(), 0)
			end()
			awaitStore(t, l)
		})
	}
}

// losesCommits commits, and then gives the error that invites a retry.
type losesCommits struct{ *stdlib.Conn }

func (c losesCommits) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	tx, err := c.Conn.BeginTx(ctx, opts)
	return lostCommit{tx}, err
}

type lostCommit struct{ driver.Tx }

func (tx lostCommit) Commit() error { return errors.Join(tx.Tx.Commit(), driver.ErrBadConn) }

func TestAChargeWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	url, limit := start(t), core.SlidingLog(5, time.Hour)
	other := core.NewLimiter(limit, on(migrated(t, open(t, url)), patient, strict)...)
	lossy := openWrapped(t, url, func(conn *stdlib.Conn) driver.Conn { return losesCommits{conn} })
	testkit.Equal(t, "decided by the policy", allow(t, core.NewLimiter(limit, on(lossy, patient)...), "k").Degraded, true)
	testkit.Equal(t, "left after one more", allow(t, other, "k").Remaining, 3)
}

func TestATimeoutAmongAnswersIsNoOutage(t *testing.T) {
	t.Parallel()
	url := start(t)
	admin := migrated(t, open(t, url))
	l := core.NewLimiter(core.Monthly(1e9, 1, nil), on(open(t, url), pgstore.WithTimeout(2*time.Second), strict)...)
	before := allow(t, l, "locked").Remaining
	tx, err := admin.Begin()
	testkit.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.Exec("SELECT FROM weir_v1 FOR UPDATE")
	testkit.NoError(t, err)

	late := make(chan error, 1)
	go func() {
		_, err := l.Allow(t.Context(), "locked")
		late <- err
	}()
	awaitLockWait(t, admin)
	allow(t, l, "free")
	testkit.Contains(t, fmt.Sprint(<-late), "overloaded")
	allow(t, l, "free")
	testkit.NoError(t, tx.Rollback())
	testkit.Equal(t, "left, since the late request was not charged", allow(t, l, "locked").Remaining, before-1)
}

func TestACallerThatLeavesIsNoOutage(t *testing.T) {
	url := start(t)
	l := core.NewLimiter(core.SlidingLog(5, time.Hour), on(migrated(t, open(t, url)), patient)...)
	resume := stall(t, url)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := l.Allow(ctx, "k")
	testkit.Equal(t, "the error", err, context.DeadlineExceeded)
	testkit.Equal(t, "degraded", l.Status().Degraded, false)
	resume()
	allow(t, l, "k")
	testkit.Eventually(t, soon, "only the second request to count", func() bool {
		d, err := l.Peek(t.Context(), "k")
		return err == nil && d.Remaining == 4
	})
}

func TestAFloodIsAnsweredFromMemory(t *testing.T) {
	var transactions atomic.Int64
	db := migrated(t, openHooked(t, start(t), func(_ context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue) {
		transactions.Add(1)
		return text, args
	}))
	l := core.NewLimiter(core.SlidingLog(1, time.Hour), append(on(db, patient), testkit.WithStoreClock(new(testkit.Clock).Now))...)
	for i := range 2000 {
		testkit.Equal(t, "admitted", allow(t, l, "k").Allowed, i == 0)
	}
	if n := transactions.Load(); n > 50 {
		t.Errorf("the flood took %d transactions", n)
	}
	testkit.NoError(t, l.Reset(t.Context(), "k"))
	testkit.Equal(t, "admitted after Reset", allow(t, l, "k").Allowed, true)
}

func TestADriversPanicIsAnOutageThatEnds(t *testing.T) {
	t.Parallel()
	db := migrated(t, openHooked(t, start(t), func(ctx context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue) {
		if ctx.Value(traceKey{}) != nil {
			panic("a faulty tracer")
		}
		return text, args
	}))
	l := core.NewLimiter(core.SlidingLog(5, time.Hour), on(db, patient, strict)...)
	_, err := l.Allow(context.WithValue(t.Context(), traceKey{}, 1), "k")
	testkit.Equal(t, "unavailable", errors.Is(err, core.ErrUnavailable), true)
	testkit.Contains(t, err.Error(), "a faulty tracer")
	awaitStore(t, l)
	testkit.Equal(t, "what is left", allow(t, l, "k").Remaining, 4)
}
