// Bench measures Weir beside its peers in one run, and prints a table of ratios.
// It is a module of its own, so that no peer reaches a user's go.mod.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	only    = flag.String("run", "", "measure only the rows whose work matches this `pattern`")
	rounds  = flag.Int("rounds", 15, "how many turns each contender has")
	turn    = flag.Duration("turn", 60*time.Millisecond, "the length of a turn in memory; on Redis it is four times that")
	profile = flag.String("cpuprofile", "", "write a profile to this `file`")
)

// row is one line of the table.
type row struct {
	work    string
	measure func() result
}

type result struct{ weir, against, ratio, target string }

func main() {
	flag.Parse()
	log.SetFlags(0)
	pattern, err := regexp.Compile(*only)
	must(err)
	if *profile != "" {
		file, err := os.Create(*profile)
		must(err)
		must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	fmt.Print("| Work | Weir | Against | Ratio | Target |\n|---|---|---|---|---|\n")
	for _, r := range slices.Concat(allowRows(), growthRows(), middlewareRows(), redisRows(), serverRows()) {
		if pattern.MatchString(r.work) {
			runtime.GC()
			m := r.measure()
			fmt.Printf("| %s | %s | %s | %s | %s |\n", r.work, m.weir, m.against, m.ratio, m.target)
		}
	}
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
