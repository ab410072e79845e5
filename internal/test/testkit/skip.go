package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// note adds a line to one of the lists that make test reads.
func note(t testing.TB, list, line string) {
	t.Helper()
	dir := os.Getenv("WEIR_NOTES")
	if dir == "" {
		return
	}
	file, err := os.OpenFile(filepath.Join(dir, list), os.O_WRONLY|os.O_APPEND, 0)
	NoError(t, err)
	fmt.Fprintln(file, line)
	NoError(t, file.Close())
}

// skip also tells make test, since go test shows skips only with -v.
func skip(t testing.TB, why string) {
	t.Helper()
	note(t, "skipped", "SKIPPED: "+why)
	t.Skip(why)
}

// Need returns a program's path. If it is not installed the test is skipped, or
// fails when WEIR_NO_SKIPS is set. Under -short it is always skipped.
func Need(t testing.TB, program string) string {
	t.Helper()
	if testing.Short() {
		skip(t, "the tests that need "+program+", because of -short")
	}
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("WEIR_NO_SKIPS") == "" {
		skip(t, "the tests that need "+program+", which is not on the PATH")
	}
	NoError(t, err)
	return path
}

// Slow marks a test that takes seconds, and would take far longer under the race
// detector. It is skipped under -short, and make test runs it without the detector.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
	unraced(t, "too slow for the race detector")
}

// CountsAllocations has make test run a test without the race detector, which makes
// pools drop what they hold.
func CountsAllocations(t testing.TB) {
	t.Helper()
	unraced(t, "the race detector adds allocations")
}

// UsesRacyCode has make test run a test without the race detector, which would blame it for a dependency.
func UsesRacyCode(t testing.TB) {
	t.Helper()
	unraced(t, "a dependency has data races of its own")
}

// unraced skips a test under the race detector, and has make test run it again without.
func unraced(t testing.TB, why string) {
	t.Helper()
	if !race {
		return
	}
	dir, err := os.Getwd()
	NoError(t, err)
	test, _, _ := strings.Cut(t.Name(), "/")
	note(t, "packages", dir)
	note(t, "tests", test)
	t.Skip(why)
}
