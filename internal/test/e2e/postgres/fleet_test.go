package postgres

import (
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// long is a span in which no test sees a unit come back.
const long = 90 * 24 * time.Hour

func admitsExactlyTheLimit(t *testing.T, url string) {
	var dbs [4]*sql.DB
	for i := range dbs {
		dbs[i] = migrated(t, open(t, url))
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
	admitsExactlyTheLimit(t, start(t, "default_transaction_isolation=serializable"))
}

func TestItWorksBehindATransactionPooler(t *testing.T) {
	url := pgtest.URL(pgtest.Start(t, "fsync=off").Pooler(t)) + "&default_query_exec_mode=exec"
	migratesAtOnce(t, url)
	admitsExactlyTheLimit(t, url)
	db := open(t, url)
	for range 4 {
		testkit.Equal(t, "a setting that the next client finds", query[string](t, db, "SHOW idle_in_transaction_session_timeout"), "0")
	}
	testkit.Equal(t, "advisory locks left", query[int](t, db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), 0)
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
	l := core.NewLimiter(core.SlidingLog(1, time.Hour), append(on(db, patient), core.WithClock(skewed.Now))...)
	allow(t, l, "k")
	skewed.Advance(2 * time.Hour)
	testkit.Equal(t, "admitted on a clock that is ahead", allow(t, l, "k").Allowed, false)
	testkit.Equal(t, "the row expires in an hour", query[bool](t, db, "SELECT expires - now() BETWEEN '59 minutes' AND '61 minutes' FROM weir_v1"), true)
}

func TestInstancesShareSlots(t *testing.T) {
	db := migrated(t, open(t, start(t)))
	rules := []core.Rule{{Name: "parallel", Key: keyfunc.IP(), Limit: core.InFlight(1)}}
	first, second := core.NewGuard(rules, on(db, patient)...), core.NewGuard(rules, on(db, patient)...)
	during := 0
	testkit.Serve(first, testkit.Get(ann), func(http.ResponseWriter, *http.Request) { during = testkit.Send(second, testkit.Get(ann)).Code })
	testkit.Equal(t, "during a request", during, http.StatusTooManyRequests)
	testkit.Equal(t, "after it", testkit.Send(second, testkit.Get(ann)).Code, http.StatusOK)
}

func TestALeaseLapsesUnlessItIsRenewed(t *testing.T) {
	t.Parallel()
	clock := new(testkit.Clock)
	db := openOnClock(t, start(t), clock)
	ns := store.Namespace{Name: "api", Memory: newMemory(clock), Report: func(time.Duration, error) {}}
	s := store.Open(pgstore.New(db, patient, strict), ns)
	rule := store.NewRule(ns.Memory, "slots", algo.Spec{Kind: algo.InFlight, N: 3, Per: int64(time.Second)}, nil)
	op := store.Op{Target: store.Target{Limit: rule.Default, Key: []byte("k")}, Cost: 2}
	decide := func(mode store.Mode) store.Result {
		out := make([]store.Result, 1)
		testkit.NoError(t, s.Decide(t.Context(), []store.Op{op}, out, mode))
		return out[0]
	}
	held := decide(store.Charge)
	clock.Advance(remote.LeaseTerm - time.Microsecond)
	testkit.Equal(t, "left within the term", decide(store.Peek).Remaining, 1)
	clock.Advance(time.Microsecond)
	testkit.Equal(t, "left after it", decide(store.Peek).Remaining, 3)
	testkit.Eventually(t, soon, "a renewal to put the lease back", func() bool { return decide(store.Peek).Remaining == 1 })
	testkit.NoError(t, testkit.Err(s.Adjust(t.Context(), []store.Adjustment{op.Undo(&held)})))
	testkit.Equal(t, "left after the release", decide(store.Peek).Remaining, 3)
	testkit.Contains(t, query[string](t, db, "SELECT state FROM weir_v1"), fmt.Sprintf(`{"leases":{"%d":{"expires":`, held.Lease))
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
