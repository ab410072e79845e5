package figures

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

const perMinute, requests = 100, 200_000

// arrivalsAt averages load times the limit. Groups of up to burst requests come
// at random (Poisson) times, and each is spread over two seconds.
func arrivalsAt(load float64, burst int) (arrivals []time.Duration) {
	rng := rand.New(rand.NewPCG(1, 8))
	gap := float64(time.Minute) / (load * perMinute) * float64(burst+1) / 2
	for at := time.Duration(0); len(arrivals) < requests; at += time.Duration(rng.ExpFloat64() * gap) {
		for range 1 + rng.IntN(burst) {
			arrivals = append(arrivals, at+time.Duration(rng.Int64N(int64(2*time.Second))))
		}
	}
	slices.Sort(arrivals)
	return arrivals[:requests]
}

// errorRow holds each of the counter's decisions to the true count of what it had admitted.
func errorRow(name string, arrivals []time.Duration) string {
	counter, log := simulated(core.SlidingCounter(perMinute, time.Minute), arrivals), simulated(core.SlidingLog(perMinute, time.Minute), arrivals)
	wrong, first, admitted := map[bool]int{}, 0, 0
	for i, at := range arrivals {
		for first < admitted && counter.starts[first] <= at-time.Minute {
			first++
		}
		if fits := admitted-first < perMinute; fits != counter.admitted[i] {
			wrong[counter.admitted[i]]++
		}
		if counter.admitted[i] {
			admitted++
		}
	}
	most, _, _ := counter.busiest(time.Minute)
	return fmt.Sprintf("| %s | %.1f%% | %.1f%% | %+.1f%% | %d |\n", name, 100*float64(wrong[true])/requests, 100*float64(wrong[false])/requests,
		100*float64(admitted-len(log.starts))/float64(len(log.starts)), most)
}

func TestCountersErrorIsAsDocumented(t *testing.T) {
	testkit.Slow(t)
	table := errorRow("smooth, at half the limit", arrivalsAt(0.5, 1)) +
		errorRow("smooth, at 80% of the limit", arrivalsAt(0.8, 1)) + errorRow("smooth, at the limit", arrivalsAt(1, 1)) +
		errorRow("smooth, at twice the limit", arrivalsAt(2, 1)) + errorRow("bursty, at 80% of the limit", arrivalsAt(0.8, perMinute)) +
		errorRow("bursty, at twice the limit", arrivalsAt(2, perMinute))
	doc, err := os.ReadFile("../../../docs/choosing.md")
	testkit.NoError(t, err)
	if !strings.Contains(string(doc), table) {
		t.Errorf("the table should be\n%s", table)
	}
}
