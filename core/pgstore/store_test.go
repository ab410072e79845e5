package pgstore_test

import (
	"fmt"
	"go/build"
	"os"
	"testing"

	"github.com/weir-go/weir/core/pgstore"
	"github.com/weir-go/weir/internal/test/testkit"
)

// So the tests that need a server are in internal/test/e2e/postgres.
func TestUsersInheritNoDriver(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	testkit.NoError(t, err)
	requirements, err := os.ReadFile("../../go.mod")
	testkit.NoError(t, err)
	testkit.Lacks(t, fmt.Sprint(pkg.Imports, pkg.TestImports, pkg.XTestImports, string(requirements)), "pgx", "lib/pq")
}

func TestNewNamesEveryFault(t *testing.T) {
	testkit.Panics(t, func() { pgstore.New(nil, pgstore.WithTimeout(500), pgstore.WithOutagePolicy(3), pgstore.Option{}) },
		"pgstore.New", "the database is nil", "at least 1ms, not 500ns", "3 is not an OutagePolicy", "option 3 is the zero Option")
}
