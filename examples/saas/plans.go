package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"github.com/weir-go/weir/core"
)

// Each limit is text, and NULL means the rule's own. Each customer's month starts on its billing day.
const schema = `
CREATE TABLE IF NOT EXISTS plans (
	api_key TEXT PRIMARY KEY, customer TEXT NOT NULL,
	requests TEXT, tokens TEXT, monthly TEXT, reports TEXT
);
INSERT INTO plans SELECT * FROM (VALUES
	('free-key', 'Fern', NULL, NULL, NULL, NULL),
	('pro-key', 'Prospero', '3000/min burst 100', '10000/min sliding-counter', '100000/month from day 15', '3 in-flight queue 10'),
	('unpaid-key', 'Ulm', NULL, NULL, '0/month', NULL)
) WHERE NOT EXISTS (SELECT 1 FROM plans)`

// plans is the table of what each customer has bought. Anybody may edit it while the service runs.
type plans struct{ *sql.DB }

func openPlans(ctx context.Context, file string) (plans, error) {
	db, err := sql.Open("sqlite", file+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)") // so that an edit holds up no request
	if err != nil {
		return plans{}, err
	}
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return plans{}, errors.Join(err, db.Close())
	}
	return plans{db}, nil
}

// column is a rule's Plan. The outer SELECT gives a stranger NULL in place of no row.
func (p plans) column(name string) func(context.Context, core.Client) (core.Limit, error) {
	query := "SELECT (SELECT " + name + " FROM plans WHERE api_key = ?)"
	return func(ctx context.Context, c core.Client) (limit core.Limit, err error) {
		err = p.QueryRowContext(ctx, query, c.APIKey).Scan(&limit)
		return limit, err
	}
}

// warn stands in for a mail to the customer. It logs the name, since the API key is a secret.
func (p plans) warn(e core.Event) {
	var customer string
	if p.QueryRowContext(context.Background(), "SELECT customer FROM plans WHERE api_key = ?", e.Client.APIKey).Scan(&customer) == nil {
		slog.Info("a customer is running out", "customer", customer, "rule", e.Rule, "percent", e.Threshold)
	}
}
