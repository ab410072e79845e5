package main

import (
	"context"
	"database/sql"
	"io"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/core/sqlitestore"
)

type closingStore interface {
	core.Store
	Close(context.Context) error
}

// openStore uses Redis if it has an address, and otherwise a file. Close the connection after the store.
func openStore(ctx context.Context, file, redisAddr string) (_ closingStore, connection io.Closer, _ error) {
	if redisAddr != "" {
		client := redis.NewClient(&redis.Options{Addr: redisAddr})
		return redisstore.New(client), client, nil
	}
	db, err := sql.Open("sqlite", file)
	if err != nil {
		return nil, nil, err
	}
	if err := sqlitestore.Migrate(ctx, db); err != nil {
		return nil, nil, err
	}
	return sqlitestore.New(db), db, nil
}
