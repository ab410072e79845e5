package postgres

import (
	"database/sql"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// slots is one key of an InFlight limit.
type slots struct {
	t *testing.T
	store.Store
	op store.Op
}

func newSlots(t *testing.T, db *sql.DB, n, cost int64) slots {
	ns := store.Namespace{Name: "api", Memory: newMemory(new(testkit.Clock)), Report: func(time.Duration, error) {}, Log: func(error) {}}
	rule := store.NewRule(ns.Memory, "slots", algo.Spec{Kind: algo.InFlight, N: n, Per: int64(time.Second)}, nil)
	return slots{t, store.Open(pgstore.New(db, patient, strict), ns), store.Op{Target: store.Target{Limit: rule.Default, Key: []byte("k")}, Cost: cost}}
}

func (s slots) decide(mode store.Mode) store.Result {
	out := make([]store.Result, 1)
	testkit.Equal(s.t, "the error", s.Decide(s.t.Context(), []store.Op{s.op}, out, mode), nil)
	return out[0]
}

func (s slots) left() int64 { return s.decide(store.Peek).Remaining }

func (s slots) release(held store.Result) {
	testkit.Equal(s.t, "the error", testkit.Err(s.Adjust(s.t.Context(), []store.Adjustment{s.op.Undo(&held)})), nil)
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
	s := newSlots(t, db, 3, 2)
	held := s.decide(store.Charge)
	clock.Advance(remote.LeaseTerm - time.Microsecond)
	testkit.Equal(t, "left within the term", s.left(), 1)
	clock.Advance(time.Microsecond)
	testkit.Equal(t, "left after it", s.left(), 3)
	testkit.Eventually(t, soon, "a renewal to put the lease back", func() bool { return s.left() == 1 })
	clock.Advance(time.Second)
	testkit.Eventually(t, soon, "a renewal of a live lease", func() bool {
		return query[bool](t, db, `SELECT count(*) = 1 FROM weir_v1 WHERE state = '{"leases":{"1767225651":{"state":[2],"expires":1767225651000000000}}}'`)
	})
	s.release(held)
	testkit.Equal(t, "left after the release", s.left(), 3)
	testkit.Equal(t, "marks of a release", query[int](t, db, `SELECT count(*) FROM weir_v1 WHERE state LIKE '{"lease":{"expires":%'`), 1)
}

func TestARowStaysSmallHoweverManySlotsAreHeld(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		db := migrated(t, open(start(t)))
		s := newSlots(t, db, 2000, 1)
		var held [2000]store.Result
		testkit.CountParallel(len(held), func(i int) bool { held[i] = s.decide(store.Charge); return true })
		testkit.Equal(t, "left", s.left(), 0)
		if size := query[int](t, db, "SELECT max(length(state)) FROM weir_v1"); size > 2000 {
			t.Errorf("a row has %d bytes", size)
		}
		testkit.CountParallel(len(held)-7, func(i int) bool { s.release(held[i]); return true })
		testkit.Equal(t, "left after most releases", s.left(), 2000-7)
	})
}

// The first format had an entry in leases for each lease, and its writers drop any field that they do not know.
func TestSlotsAreSharedWithWritersOfTheFirstFormat(t *testing.T) {
	db := openOnClock(t, start(t), new(testkit.Clock))
	s := newSlots(t, db, 9, 2)
	first := s.decide(store.Charge)
	s.decide(store.Charge)
	const keysRow, theirs = ` WHERE state LIKE '%"leases"%'`, `"7":{"state":[3],"expires":1767225625000000000}`
	testkit.Equal(t, "the slots that they count", query[int](t, db, "SELECT sum((value->'state'->>0)::int) FROM weir_v1, json_each(state::json->'leases')"+keysRow), 4)
	run(t, db, fmt.Sprintf(`UPDATE weir_v1 SET state = jsonb_build_object('leases', (state::jsonb->'leases') || '{%s}')::text`, theirs)+keysRow)
	testkit.Equal(t, "left beside their lease", s.left(), 2)
	s.release(first)
	testkit.Equal(t, "left after a release", s.left(), 4)
	testkit.Contains(t, query[string](t, db, "SELECT state FROM weir_v1"+keysRow), theirs)
}
