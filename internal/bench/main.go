// Bench measures Weir beside its peers in one run, and prints a table of ratios.
// It is a module of its own, so that no peer reaches a user's go.mod.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"
)

var (
	only    = flag.String("run", "", "measure only the rows whose work matches this `pattern`")
	rounds  = flag.Int("rounds", 31, "how many turns each contender has")
	turn    = flag.Duration("turn", 30*time.Millisecond, "the length of a turn in memory; on Redis it is four times that")
	profile = flag.String("cpuprofile", "", "write the last row's profile to this `file`")
	index   = flag.Int("row", -1, "measure only the row of this `number`, without the heading")
)

// row is one line of the table.
type row struct {
	work    string
	measure func() result
}

type result struct{ weir, against, ratio, target string }

func main() {
	flag.Parse()
	rows := slices.Concat(allowRows(), growthRows(), middlewareRows(), redisRows(), serverRows())
	if *index >= 0 {
		rows[*index].print()
		return
	}
	pattern, err := regexp.Compile(*only)
	if err != nil || !slices.ContainsFunc(rows, func(r row) bool { return pattern.MatchString(r.work) }) {
		fmt.Fprintf(os.Stderr, "bench: -run %q is not a regular expression that matches a row\n", *only)
		os.Exit(2)
	}
	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	fmt.Print("| Work | Weir | Against | Ratio | Target |\n|---|---|---|---|---|\n")
	// Each row has a process of its own, so that none inherits another's heap.
	for i, r := range rows {
		if pattern.MatchString(r.work) {
			child := exec.Command(os.Args[0], append([]string{"-row", strconv.Itoa(i)}, os.Args[1:]...)...)
			child.Stdout, child.Stderr = os.Stdout, os.Stderr
			must(child.Run())
		}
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

// must panics, so that deferred calls still stop the servers.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func verdict(target string, met bool) string {
	if met {
		return target
	}
	return target + ", **missed**"
}
