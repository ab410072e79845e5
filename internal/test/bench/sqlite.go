package main

import (
	"database/sql"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/sqlitestore"
)

func sqliteRows() []row {
	return []row{
		{"SQLite, 1 goroutine", sqliteRace(1, 1)},
		{"SQLite, 64 goroutines", sqliteRace(64, 8)},
	}
}

func sqliteRace(goroutines int, target float64) func() result {
	return func() result {
		return race{
			work: "SQLite", clients: postgresClients, goroutines: goroutines, slow: true, target: target,
			weir: onSQLite("Weir", weirSQLite), peers: []contender{onSQLite("a bare upsert", bareSQLiteUpsert)},
		}.run()
	}
}

func onSQLite(name string, start func(*sql.DB) decide) contender {
	return contender{name, func() (decide, func()) {
		dir, err := os.MkdirTemp("", "weir-bench")
		must(err)
		db, err := sql.Open("sqlite", filepath.Join(dir, "limits.db?_pragma=journal_mode(wal)&_pragma=synchronous(full)"))
		must(err)
		return start(db), func() {
			must(db.Close())
			must(os.RemoveAll(dir))
		}
	}}
}

func weirSQLite(db *sql.DB) decide {
	must(sqlitestore.Migrate(background, db))
	allow, _ := weirAllow(plenty.bucket(), core.WithStore(sqlitestore.New(db)), core.WithName("bench")).start()
	return allow
}

// bareSQLiteUpsert has one connection, so that callers queue in Go and not in SQLite's sleeps.
func bareSQLiteUpsert(db *sql.DB) decide {
	db.SetMaxOpenConns(1)
	_, err := db.Exec("CREATE TABLE counters (key text PRIMARY KEY, count bigint NOT NULL)")
	must(err)
	return upsertOn(db)
}
