package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// decide makes one decision for a client, and reports whether it was allowed.
type decide func(client int) bool

// contender is a limiter that is built when its race starts.
type contender struct {
	name  string
	start func() (_ decide, stop func())
}

func simple(name string, start func() decide) contender {
	return contender{name, func() (decide, func()) { return start(), func() {} }}
}

// race is Weir and its peers on the same work, in interleaved turns.
type race struct {
	work                string
	clients, goroutines int
	denied              bool
	// shuffled has clients first arrive in another order than they return in.
	// Otherwise what a limiter allocates for each lies in the order of its use.
	shuffled bool
	// target is the least ratio, or zero if the row is only reported.
	target float64
	// maxAllocs, if set, is part of the target.
	maxAllocs *float64
	// slow lengthens the turns, for work on a server.
	slow  bool
	weir  contender
	peers []contender
	// bare, if set, is the same work with no limiter, and its time is subtracted.
	bare *contender
}

// runner is a contender with the nanoseconds and allocations a call took in each of its turns.
type runner struct {
	name   string
	decide decide
	next   int
	calls  int64
	times  []float64
	allocs []float64
}

func (r race) row() row { return row{r.work, r.run} }

func (r race) run() result {
	all := append([]contender{r.weir}, r.peers...)
	if r.bare != nil {
		all = append(all, *r.bare)
	}
	arrivals := rand.New(rand.NewPCG(1, 2)).Perm(r.clients)
	if !r.shuffled {
		slices.Sort(arrivals)
	}
	runners := make([]*runner, len(all))
	for i, c := range all {
		d, stop := c.start()
		defer stop()
		runners[i] = &runner{name: c.name, decide: d}
		for _, client := range arrivals {
			runners[i].admit(client)
		}
	}
	runtime.GC()
	for round := range *rounds {
		for i := range runners {
			at := (i + round) % len(runners) // so that nobody always follows the same rival
			r.takeTurn(runners[at], !r.denied || at > len(r.peers))
		}
	}
	if r.bare != nil {
		bare := runners[len(runners)-1]
		runners = runners[:len(runners)-1]
		for _, x := range runners {
			x.subtract(bare)
		}
	}
	return r.judge(runners[0], runners[1:])
}

func (x *runner) admit(client int) {
	if !x.decide(client) {
		quit("%s denied a new client", x.name)
	}
}

func (r race) takeTurn(x *runner, allowed bool) {
	length, stride, goroutines := *turn, 256, max(r.goroutines, 1)
	if r.slow {
		length, stride = 4*length, 1
	}
	var before, after runtime.MemStats
	var calls, wrong atomic.Int64
	var workers sync.WaitGroup
	runtime.ReadMemStats(&before)
	start := time.Now()
	for g := range goroutines {
		workers.Go(func() {
			client, made := (x.next+g*r.clients/goroutines)%r.clients, 0
			for ; made == 0 || time.Since(start) < length; made += stride {
				for range stride {
					if x.decide(client) != allowed {
						wrong.Add(1)
					}
					client++
					if client == r.clients {
						client = 0
					}
				}
			}
			calls.Add(int64(made))
		})
	}
	workers.Wait()
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	if wrong.Load() > 0 {
		quit("%s: %s gave %d wrong answers", r.work, x.name, wrong.Load())
	}
	x.calls += calls.Load()
	x.next += int(calls.Load()) / goroutines
	x.times = append(x.times, float64(took)/float64(calls.Load()))
	x.allocs = append(x.allocs, float64(after.Mallocs-before.Mallocs)/float64(calls.Load()))
}

func (x *runner) subtract(bare *runner) {
	for i := range x.times {
		x.times[i] -= bare.times[i]
		x.allocs[i] = max(x.allocs[i]-bare.allocs[i], 0)
	}
	if median(x.times) <= 0 {
		quit("%s is lost in the noise; raise -rounds or -turn", x.name)
	}
}

// allocsPerCall is to a hundredth, below which lie the harness's own.
func (x *runner) allocsPerCall() float64 { return math.Round(median(x.allocs)*100) / 100 }

// judge takes the median of each round's ratio to the fastest peer.
func (r race) judge(weir *runner, peers []*runner) result {
	m := result{weir: r.figure(weir)}
	if len(peers) == 0 {
		return m
	}
	best := slices.MinFunc(peers, func(a, b *runner) int { return int(median(a.times) - median(b.times)) })
	ratios := make([]float64, len(best.times))
	for i := range ratios {
		ratios[i] = best.times[i] / weir.times[i]
	}
	m.against, m.ratio = best.name+": "+r.figure(best), times(median(ratios))
	if r.target > 0 {
		target, met := fmt.Sprintf("%g×", r.target), median(ratios) >= r.target
		if r.maxAllocs != nil {
			target, met = fmt.Sprintf("%s, %g allocs", target, *r.maxAllocs), met && weir.allocsPerCall() <= *r.maxAllocs
		}
		m.target = verdict(target, met)
	}
	return m
}

func (r race) figure(x *runner) string {
	if r.slow {
		if rate := 1e6 / median(x.times); rate < 10 {
			return fmt.Sprintf("%.1fk/s", rate)
		}
		return fmt.Sprintf("%.0fk/s", 1e6/median(x.times))
	}
	return fmt.Sprintf("%.0f ns, %g allocs", median(x.times), x.allocsPerCall())
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
