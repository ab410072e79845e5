// Bench measures Weir beside its peers in one run, and prints a table of ratios.
// It is a module of its own, so that no peer reaches a user's go.mod.
package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	only    = flag.String("run", "", "measure only the rows whose work matches this `pattern`")
	rounds  = flag.Int("rounds", 31, "how many turns each contender has")
	turn    = flag.Duration("turn", 30*time.Millisecond, "the length of a turn in memory; on a server it is four times that")
	profile = flag.String("cpuprofile", "", "write the last row's profile to this `file`")
)

// rowVariable names the one row that a child process is to measure.
const rowVariable = "WEIR_BENCH_ROW"

// row is one line of the table.
type row struct {
	work    string
	measure func() result
}

type result struct{ weir, against, ratio, target string }

func main() {
	flag.Parse()
	go quitOnSignal()
	rows := slices.Concat(allowRows(), growthRows(), middlewareRows(), tierRows(), redisRows(), postgresRows(), sqliteRows(), serverRows())
	if i := slices.IndexFunc(rows, func(r row) bool { return r.work == os.Getenv(rowVariable) }); i >= 0 {
		rows[i].print()
		return
	}
	pattern, err := regexp.Compile(*only)
	must(err)
	rows = slices.DeleteFunc(rows, func(r row) bool { return !pattern.MatchString(r.work) })
	switch {
	case flag.NArg() > 0:
		quit("%q is not a flag; to choose rows, use -run", flag.Arg(0))
	case len(rows) == 0:
		quit("-run %q matches no row", *only)
	case *rounds < 1 || *turn < time.Millisecond:
		quit("-rounds must be at least 1, and -turn at least 1ms")
	}
	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	fmt.Print("| Work | Weir | Against | Ratio | Target |\n|---|---|---|---|---|\n")
	// Each row has a process of its own, so that none inherits another's heap.
	for _, r := range rows {
		child := exec.Command(os.Args[0], os.Args[1:]...)
		child.Env, child.Stdout, child.Stderr = append(os.Environ(), rowVariable+"="+r.work), os.Stdout, os.Stderr
		must(child.Start())
		atQuit(func() { _ = child.Process.Signal(os.Interrupt) })
		must(child.Wait())
	}
}

func (r row) print() {
	if *profile != "" {
		file, err := os.Create(*profile)
		must(err)
		must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	m := r.measure()
	fmt.Printf("| %s | %s | %s | %s | %s |\n", r.work, m.weir, m.against, m.ratio, m.target)
}

// times rounds down, so that a ratio never reads as its target while it misses it.
func times(ratio float64) string { return fmt.Sprintf("%.2f×", math.Floor(ratio*100)/100) }

func verdict(target string, met bool) string {
	if met {
		return target
	}
	return target + ", **missed**"
}
