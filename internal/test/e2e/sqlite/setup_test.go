package sqlite

import (
	"database/sql"
	"path/filepath"
	"slices"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3"
	_ "modernc.org/sqlite"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/sqlitestore"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/store/rows"
	"github.com/weir-go/weir/internal/store/sqlite"
	"github.com/weir-go/weir/internal/test/testkit"
)

const (
	modernc, mattn = "sqlite", "sqlite3"

	soon = 30 * time.Second
)

// patient keeps a busy test machine from looking like an outage.
var patient = sqlitestore.WithTimeout(time.Minute)

// file is a database that a test can open any number of times.
type file struct {
	*testing.T
	driver, path string
}

// eachDriver gives each a path at which there is nothing yet.
func eachDriver(t *testing.T, test func(file)) {
	t.Parallel()
	for name, driver := range map[string]string{"modernc": modernc, "mattn": mattn} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if driver == mattn {
				testkit.Need(t, "gcc")
			}
			test(file{t, driver, ""}.another(t))
		})
	}
}

func (f file) another(t *testing.T) file {
	return file{t, f.driver, filepath.Join(t.TempDir(), "limits.db")}
}

// open takes each driver's spelling of any settings.
func (f file) open(settings map[string]string) *sql.DB {
	f.Helper()
	db, err := sql.Open(f.driver, f.path+settings[f.driver])
	testkit.NoError(f, err)
	f.Cleanup(func() { _ = db.Close() })
	return db
}

func (f file) migrated(settings map[string]string) *sql.DB {
	f.Helper()
	db := f.open(settings)
	testkit.NoError(f, sqlitestore.Migrate(f.Context(), db))
	return db
}

var (
	// quick does not wait for the disk.
	quick = map[string]string{modernc: "?_pragma=synchronous(off)&_pragma=busy_timeout(60000)", mattn: "?_sync=off&_busy_timeout=60000"}
	// unsynced is the defaults, without the wait for the disk.
	unsynced = map[string]string{modernc: "?_pragma=synchronous(off)", mattn: "?_sync=off"}
	// shared is what the manual asks of an application's own file.
	shared = map[string]string{modernc: "?_pragma=busy_timeout(5000)&_txlock=immediate", mattn: "?_busy_timeout=5000&_txlock=immediate"}
)

func (f file) run(db *sql.DB, statement string, args ...any) {
	f.Helper()
	testkit.NoError(f, testkit.Err(db.ExecContext(f.Context(), statement, args...)))
}

func query[T any](f file, db *sql.DB, statement string) (value T) {
	f.Helper()
	testkit.NoError(f, db.QueryRowContext(f.Context(), statement).Scan(&value))
	return value
}

// store is closed before its file is deleted.
func (f file) store(db *sql.DB, opts ...sqlitestore.Option) *sqlitestore.Store {
	s := sqlitestore.New(db, opts...)
	f.Cleanup(func() { _ = s.Close(f.Context()) })
	return s
}

// onClock is a store that keeps to a test's clock.
func onClock(db *sql.DB, clock *testkit.Clock) core.Option {
	client := remote.NewClient(remote.Config{Timeout: time.Minute, Policy: remote.FailClosed})
	return core.WithStore(rows.New(client, sqlite.NewTable(db, time.Minute, clock.Now)))
}

func limiterOn(s *sqlitestore.Store, limit core.Limit, opts ...core.Option) *core.Limiter {
	return core.NewLimiter(limit, slices.Concat(opts, []core.Option{core.WithStore(s), core.WithName("api")})...)
}

func (f file) allow(l *core.Limiter) core.Decision {
	f.Helper()
	d, err := l.Allow(f.Context(), "k")
	testkit.NoError(f, err)
	return d
}

// used reads the monthly count through a store of its own.
func (f file) used() int {
	f.Helper()
	d, err := limiterOn(f.store(f.open(nil), patient, sqlitestore.WithOutagePolicy(sqlitestore.FailClosed)), monthly).Peek(f.Context(), "k")
	testkit.NoError(f, err)
	return d.Limit - d.Remaining
}
