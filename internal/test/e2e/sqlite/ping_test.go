package sqlite

import (
	"errors"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestPingStoresNothingAndFindsAnOutage(t *testing.T) {
	eachDriver(t, func(f file) {
		db := f.migrated(quick)
		l := limiterOn(f.store(db, patient), monthly)
		testkit.NoError(f, l.Ping(f.Context()))
		testkit.Equal(f, "rows", query[int](f, db, "SELECT count(*) FROM weir_v1"), 0)
		f.run(db, "DROP TABLE weir_v1")
		err := l.Ping(f.Context())
		testkit.Equal(f, "unavailable", errors.Is(err, core.ErrUnavailable), true)
	})
}
