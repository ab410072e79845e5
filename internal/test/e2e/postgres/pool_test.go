package postgres

import (
	"context"
	"database/sql/driver"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// stall makes every statement on the store's table wait, until resume is called.
func stall(t *testing.T, url string) (resume func()) {
	tx, err := open(t, url).Begin()
	testkit.NoError(t, err)
	_, err = tx.Exec("LOCK TABLE weir_v1")
	testkit.NoError(t, err)
	resume = func() { _ = tx.Rollback() }
	t.Cleanup(resume)
	return resume
}

func TestTheApplicationKeepsItsConnections(t *testing.T) {
	t.Parallel()
	url := start(t)
	for pool, want := range map[int]int{0: 2, 2: 1, 3: 1, 4: 2, 50: 2} {
		t.Run(fmt.Sprint("a pool of ", pool), func(t *testing.T) {
			db := migrated(t, open(t, url))
			db.SetMaxOpenConns(pool)
			var limiters [5]*core.Limiter // each on a store of its own
			for i := range limiters {
				limiters[i] = core.NewLimiter(core.SlidingLog(1, time.Hour), on(db, patient, strict)...)
			}
			resume := stall(t, url)
			var callers sync.WaitGroup
			for i := range 100 {
				callers.Go(func() {
					d, err := limiters[i%len(limiters)].Allow(t.Context(), fmt.Sprint(pool, " ", i))
					testkit.Equal(t, "admitted in the end", d.Allowed && err == nil, true)
				})
				time.Sleep(time.Millisecond)
			}
			testkit.Eventually(t, soon, "the store to connect", func() bool { return db.Stats().InUse >= want })
			testkit.Equal(t, "connections in use", db.Stats().InUse, want)
			testkit.Equal(t, "the application's query", query[int](t, db, "SELECT 1"), 1)
			resume()
			callers.Wait()
			testkit.Equal(t, "waits for a connection", db.Stats().WaitCount, 0)
			testkit.Eventually(t, soon, "the store to give them back", func() bool { return db.Stats().InUse == 0 })
		})
	}
}

func TestAnOutageTakesNoMoreConnections(t *testing.T) {
	t.Parallel()
	url := start(t)
	db := migrated(t, open(t, url))
	l := core.NewLimiter(core.SlidingLog(1, time.Hour), on(db, pgstore.WithTimeout(20*time.Millisecond))...)
	stall(t, url)
	most := 0
	for i := range 300 {
		go l.Allow(t.Context(), fmt.Sprint(i)) //nolint:errcheck // only its connections matter
		time.Sleep(10 * time.Millisecond)
		most = max(most, db.Stats().InUse)
	}
	if most < 1 || most > 2 { // one, if the breaker opened before the second request
		t.Errorf("%d connections were in use", most)
	}
}

type traceKey struct{}

// tracer records the trace that each statement belongs to.
type tracer struct{ testkit.Log }

func (tr *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if trace := ctx.Value(traceKey{}); trace != nil {
		fmt.Fprint(tr, trace, ":", strings.ToLower(strings.Fields(data.SQL)[0]), " ")
	}
	return ctx
}

func (*tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestARequestIsOneTransactionWithItsContextValues(t *testing.T) {
	traces := new(tracer)
	g := core.NewGuard([]core.Rule{
		{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(1, time.Hour)},
		{Name: "all", Key: keyfunc.Global(), Limit: core.Monthly(9, 1, nil)},
	}, on(migrated(t, openTraced(t, start(t), traces)), patient)...)
	for _, trace := range []string{"admitted", "denied"} {
		testkit.Send(g, testkit.Get(ann).WithContext(context.WithValue(t.Context(), traceKey{}, trace)))
	}
	testkit.Equal(t, "the statements", traces.String(),
		"admitted:begin admitted:insert admitted:with admitted:commit denied:begin denied:insert denied:rollback ")
}

func TestATransactionThatOutlastsItsCallerLosesItsValues(t *testing.T) {
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), traceKey{}, 1))
	returned, seen := make(chan struct{}), make(chan bool, 1)
	db := migrated(t, openHooked(t, start(t), func(ctx context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue) {
		if ctx.Value(traceKey{}) != nil {
			cancel()
			<-returned
			seen <- ctx.Value(traceKey{}) != nil
		}
		return text, args
	}))
	g := core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(1, time.Hour)}}, on(db, patient)...)
	testkit.Serve(g, testkit.Get(ann).WithContext(ctx), func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	close(returned)
	testkit.Equal(t, "a context that a framework may have reused is still read", <-seen, false)
}

func TestWaitingCallersShareATransactionThatHasNobodysValues(t *testing.T) {
	t.Parallel()
	url := start(t)
	var seen testkit.Log
	db := migrated(t, openHooked(t, url, func(ctx context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue) {
		if strings.HasPrefix(text, "INSERT") {
			fmt.Fprintf(&seen, "%d:%v ", strings.Count(args[0].Value.(string), ",")+1, ctx.Value(traceKey{}))
		}
		return text, args
	}))
	db.SetMaxOpenConns(1)
	l, resume := core.NewLimiter(core.SlidingLog(1, time.Hour), on(db, patient)...), stall(t, url)
	var callers sync.WaitGroup
	for i := range 4 {
		callers.Go(func() { _, _ = l.Allow(context.WithValue(t.Context(), traceKey{}, i), fmt.Sprint(i)) })
		testkit.Eventually(t, soon, "the first transaction", func() bool { return seen.String() != "" })
	}
	time.Sleep(500 * time.Millisecond)
	resume()
	callers.Wait()
	testkit.Equal(t, "each transaction's rows and trace", seen.String(), "1:0 3:<nil> ")
}
