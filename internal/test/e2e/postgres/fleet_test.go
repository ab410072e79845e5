package postgres

import (
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// long is a span in which no test sees a unit come back.
const long = 90 * 24 * time.Hour

func admitsExactlyTheLimit(t *testing.T, open opener, url string) {
	var dbs [4]*sql.DB
	for i := range dbs {
		dbs[i] = migrated(t, open(url))
	}
	for _, limit := range append(conformance.Limits(100, long), core.Monthly(100, 1, nil)) {
		want := 100
		if limit == core.LeakyBucket(100, long, 100) {
			want = 1 // Allow does not queue
		}
		var fleet []*core.Limiter
		for _, db := range dbs {
			fleet = append(fleet, core.NewLimiter(limit, on(db, patient, strict)...))
		}
		testkit.Equal(t, limit.String(), testkit.CountParallel(600, func(i int) bool {
			time.Sleep(time.Duration(i) * 100 * time.Microsecond) // so that they span many transactions
			d, err := fleet[i%len(fleet)].Allow(t.Context(), "k")
			testkit.Equal(t, "the error", err, nil)
			return d.Allowed
		}), want)
	}
}

func TestFourInstancesAdmitExactlyTheLimit(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		admitsExactlyTheLimit(t, open, start(t, "default_transaction_isolation=serializable"))
	})
}

func TestItWorksBehindATransactionPooler(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		url := pgtest.URL(pgtest.Start(t, "fsync=off").Pooler(t))
		if strings.HasSuffix(t.Name(), "pgx") {
			url += "&default_query_exec_mode=exec"
			migratesAtOnce(t, url)
		}
		db := migrated(t, open(url))
		run(t, db, "INSERT INTO weir_v1 SELECT gen_random_uuid(), '{}', 'epoch' FROM generate_series(1, 500)")
		admitsExactlyTheLimit(t, open, url)
		testkit.Eventually(t, soon, "a sweep", func() bool { return query[int](t, db, "SELECT count(*) FROM weir_v1 WHERE expires = 'epoch'") == 0 })
		for range 4 {
			for _, setting := range []string{"idle_in_transaction_session_timeout", "lock_timeout"} {
				testkit.Equal(t, "the next client's "+setting, query[string](t, db, "SHOW "+setting), "0")
			}
		}
		testkit.Equal(t, "advisory locks left", query[int](t, db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0)
	})
}

func TestARestartLosesNoCount(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	db := migrated(t, open(t, pgtest.URL(server.Addr)))
	login := core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email")}
	quota := core.NewLimiter(core.Monthly(100, 1, nil), on(db, patient, strict)...)
	testkit.Equal(t, "guesses", testkit.Guesses(core.NewLoginGuard(login, on(db, patient)...), 3, ann, "ann"), 3)
	for range 60 {
		allow(t, quota, "k")
	}
	server.Crash()
	testkit.NoError(t, server.Restart())
	testkit.Equal(t, "what is left, over the old connections", allow(t, quota, "k").Remaining, 39)
	testkit.Equal(t, "guesses left", testkit.Guesses(core.NewLoginGuard(login, on(db, patient)...), 9, ann, "ann"), 2)
}

func TestRulesInOppositeOrdersDoNotDeadlock(t *testing.T) {
	url := start(t, "deadlock_timeout=10ms")
	var rules []core.Rule
	for i := range 8 {
		rules = append(rules, core.Rule{Name: fmt.Sprint("rule", i), Key: keyfunc.IP(), Limit: core.SlidingCounter(1000, long)})
	}
	var fleet []*core.Guard
	var dbs []*sql.DB
	for i := range 4 {
		slices.Reverse(rules)
		dbs = append(dbs, migrated(t, open(t, url)))
		fleet = append(fleet, core.NewGuard(slices.Clone(rules), on(dbs[i], patient, strict)...))
	}
	testkit.CountParallel(16, func(i int) bool {
		for n := range 50 {
			testkit.Equal(t, "the status", testkit.Send(fleet[i%4], testkit.Get([]string{ann, bob}[n%2])).Code, http.StatusOK)
		}
		return true
	})
	standings, err := fleet[0].Lookup(t.Context(), core.Client{Address: ann})
	testkit.NoError(t, err)
	testkit.Equal(t, "standings", len(standings), len(rules))
	for _, s := range standings {
		testkit.Equal(t, s.Rule, s.Decision.Remaining, 600)
	}
	// A retry would hide a deadlock, so ask the server. A session reports them when it ends.
	for _, db := range dbs {
		testkit.NoError(t, db.Close())
	}
	admin := open(t, url)
	testkit.Eventually(t, soon, "the sessions to end", func() bool {
		return query[int](t, admin, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'") == 1
	})
	testkit.Equal(t, "deadlocks", query[int](t, admin, "SELECT sum(deadlocks) FROM pg_stat_database"), 0)
}

func TestTheClockIsTheDatabases(t *testing.T) {
	db, skewed := migrated(t, open(t, start(t))), new(testkit.Clock)
	l := core.NewLimiter(core.SlidingLog(1, time.Hour), append(on(db, patient), testkit.WithStoreClock(skewed.Now))...)
	allow(t, l, "k")
	skewed.Advance(2 * time.Hour)
	testkit.Equal(t, "admitted on a clock that is ahead", allow(t, l, "k").Allowed, false)
	testkit.Equal(t, "the row expires in an hour", query[bool](t, db, "SELECT expires - now() BETWEEN '59 minutes' AND '61 minutes' FROM weir_v1"), true)
}

func TestAnyInstanceKnowsTheLastTier(t *testing.T) {
	clock := new(testkit.Clock)
	db := openOnClock(t, start(t), clock)
	own, big, small := core.SlidingLog(2, time.Hour), core.SlidingLog(9, 24*time.Hour), core.TokenBucket(3, time.Minute, 3)
	guard := func() *core.Guard {
		return core.NewGuard([]core.Rule{{Name: "plan", Key: keyfunc.IP(), Limit: own, LimitFor: func(r core.Request) core.Limit {
			return map[string]core.Limit{"big": big, "small": small}[r.Header("Plan")]
		}}}, on(db, patient, strict)...)
	}
	for i, plan := range []string{"big", "own", "small"} {
		testkit.Send(guard(), testkit.Get(ann, "Plan: "+plan))
		standings, err := guard().Lookup(t.Context(), core.Client{Address: ann})
		testkit.NoError(t, err)
		testkit.Equal(t, "tiers in use", len(standings), i+1)
		for _, s := range standings {
			testkit.Equal(t, fmt.Sprintf("after %s, %v is current", plan, s.Limit), s.Current, s.Limit == []core.Limit{big, own, small}[i])
		}
	}
}
