package main

import (
	"database/sql"
	"os/exec"
	"sync"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/pgtest"
)

const postgresClients = 1000

func postgresRows() []row {
	return []row{
		{"PostgreSQL, 1 goroutine", postgresRace(1)},
		{"PostgreSQL, 64 goroutines", postgresRace(64)},
	}
}

func postgresRace(goroutines int) func() result {
	return func() result {
		if _, err := exec.LookPath(pgtest.Program); err != nil {
			return result{weir: "skipped: no " + pgtest.Program}
		}
		server, err := pgtest.Launch("127.0.0.1:" + freePort())
		must(err)
		stop := sync.OnceFunc(server.Close)
		atQuit(stop)
		defer stop()
		return race{
			work: "PostgreSQL", clients: postgresClients, goroutines: goroutines, slow: true, target: 0.34,
			weir: onPostgres("Weir", server, weirPostgres), peers: []contender{onPostgres("a bare upsert", server, bareUpsert)},
		}.run()
	}
}

func onPostgres(name string, server *pgtest.Server, start func(*sql.DB) decide) contender {
	return contender{name, func() (decide, func()) {
		db, err := sql.Open("pgx", pgtest.URL(server.Addr))
		must(err)
		return start(db), func() { must(db.Close()) }
	}}
}

func weirPostgres(db *sql.DB) decide {
	must(pgstore.Migrate(background, db))
	allow, _ := weirAllow(plenty.bucket(), core.WithStore(pgstore.New(db)), core.WithName("bench")).start()
	return allow
}

// bareUpsert is the least that a durable counter can do.
func bareUpsert(db *sql.DB) decide {
	db.SetMaxIdleConns(100) // so that no goroutine connects twice
	_, err := db.Exec("CREATE TABLE counters (key text PRIMARY KEY, count bigint NOT NULL) WITH (fillfactor = 70)")
	must(err)
	return upsertOn(db)
}

func upsertOn(db *sql.DB) decide {
	keys := addresses()
	return func(client int) bool {
		var count int64
		must(db.QueryRow("INSERT INTO counters VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET count = counters.count + 1 RETURNING count", keys[client]).Scan(&count))
		return count <= int64(plenty)
	}
}
