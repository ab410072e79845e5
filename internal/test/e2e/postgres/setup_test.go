package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/pgtest"
	"github.com/weir-go/weir/internal/test/testkit"
)

const (
	ann, bob = "203.0.113.7", "203.0.113.8"
	// soon is how long a test waits for what should take a moment.
	soon = 30 * time.Second
)

var (
	// patient keeps a busy test machine from looking like an outage.
	patient = pgstore.WithTimeout(time.Minute)
	strict  = pgstore.WithOutagePolicy(pgstore.FailClosed)
)

// start returns the URL of a new server that does not wait for its disk.
func start(t *testing.T, settings ...string) string {
	return pgtest.URL(pgtest.Start(t, append(settings, "fsync=off")...).Addr)
}

func open(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("pgx", url)
	testkit.NoError(t, err)
	return closing(t, db)
}

type opener func(url string) *sql.DB

// eachDriver runs a test on pgx and on lib/pq.
func eachDriver(t *testing.T, test func(*testing.T, opener)) {
	for name, registered := range map[string]string{"pgx": "pgx", "pq": "postgres"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(url string) *sql.DB {
				db, err := sql.Open(registered, url)
				testkit.NoError(t, err)
				return closing(t, db)
			})
		})
	}
}

func closing(t *testing.T, db *sql.DB) *sql.DB {
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func migrated(t *testing.T, db *sql.DB) *sql.DB {
	t.Helper()
	testkit.NoError(t, pgstore.Migrate(t.Context(), db))
	return db
}

var schemas atomic.Int64

// newSchema returns a URL whose search path is an empty schema.
func newSchema(t *testing.T, admin *sql.DB, url string) string {
	name := fmt.Sprint("test", schemas.Add(1))
	run(t, admin, "CREATE SCHEMA "+name)
	return url + "&search_path=" + name
}

func run(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	testkit.NoError(t, err)
}

func query[T any](t *testing.T, db *sql.DB, text string) (value T) {
	t.Helper()
	testkit.NoError(t, db.QueryRowContext(t.Context(), text).Scan(&value))
	return value
}

// on is the options of one instance.
func on(db *sql.DB, opts ...pgstore.Option) []core.Option {
	return []core.Option{core.WithStore(pgstore.New(db, opts...)), core.WithName("api"), core.WithLogger(new(testkit.Log).Logger())}
}

func allow(t *testing.T, l *core.Limiter, key string) core.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key)
	testkit.NoError(t, err)
	return d
}

// awaitStore waits until the database decides again.
func awaitStore(t *testing.T, l *core.Limiter) {
	t.Helper()
	testkit.Eventually(t, soon, "the database to decide", func() bool {
		d, err := l.Peek(t.Context(), "anybody")
		return err == nil && !d.Degraded
	})
}

// hook sees each query that returns rows, and may change it.
type hook func(ctx context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue)

type wrappingConnector struct {
	driver.Connector
	wrap func(*stdlib.Conn) driver.Conn
}

func (c wrappingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.wrap(conn.(*stdlib.Conn)), nil
}

type hookedConn struct {
	*stdlib.Conn
	hook hook
}

func (c hookedConn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	text, args = c.hook(ctx, text, args)
	return c.Conn.QueryContext(ctx, text, args)
}

func parse(t *testing.T, url string) pgx.ConnConfig {
	config, err := pgx.ParseConfig(url)
	testkit.NoError(t, err)
	return *config
}

func openWrapped(t *testing.T, url string, wrap func(*stdlib.Conn) driver.Conn) *sql.DB {
	return closing(t, sql.OpenDB(wrappingConnector{stdlib.GetConnector(parse(t, url)), wrap}))
}

func openHooked(t *testing.T, url string, h hook) *sql.DB {
	return openWrapped(t, url, func(conn *stdlib.Conn) driver.Conn { return hookedConn{conn, h} })
}

func openTraced(t *testing.T, url string, tracer pgx.QueryTracer) *sql.DB {
	config := parse(t, url)
	config.Tracer = tracer
	return closing(t, stdlib.OpenDB(config))
}

// openOnClock returns a migrated database whose time is a test's.
func openOnClock(t *testing.T, url string, clock *testkit.Clock) *sql.DB {
	return migrated(t, openHooked(t, url, func(_ context.Context, text string, args []driver.NamedValue) (string, []driver.NamedValue) {
		const call = "clock_timestamp()"
		if !strings.Contains(text, call) {
			return text, args
		}
		now := driver.NamedValue{Ordinal: len(args) + 1, Value: clock.Now()}
		return strings.ReplaceAll(text, call, fmt.Sprintf("$%d::timestamptz", now.Ordinal)), append(args, now)
	}))
}
