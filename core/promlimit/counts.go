package promlimit

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-go/weir/core"
)

var (
	requests  = prometheus.NewDesc("weir_requests_total", "Requests, once each, by what became of them.", []string{"guard", "outcome"}, nil)
	decisions = prometheus.NewDesc("weir_decisions_total", "Decisions of each rule. A dry run's outcomes start with dry_run_.", []string{"guard", "rule", "outcome"}, nil)
)

// canceled is apart from failed, since a client that leaves is no fault of the service.
const canceled = core.Failed + 1

// counts holds one guard's events by rule. It grows, since core.Guard.With can add a rule at any time.
type counts struct {
	byRule atomic.Pointer[map[string]*ruleCounts]
}

// ruleCounts keeps decisive events apart, so that one addition counts both a decision and its request.
type ruleCounts struct {
	dryRun           bool
	decisive, others [canceled + 1]atomic.Uint64
}

func newCounts() *counts {
	c := new(counts)
	c.byRule.Store(&map[string]*ruleCounts{})
	return c
}

func (c *counts) of(rule string, dryRun bool) *ruleCounts {
	for {
		known := c.byRule.Load()
		if r := (*known)[rule]; r != nil {
			return r
		}
		more := maps.Clone(*known)
		more[rule] = &ruleCounts{dryRun: dryRun}
		c.byRule.CompareAndSwap(known, &more)
	}
}

func (c *counts) add(e *core.Event) {
	outcome := e.Outcome
	if outcome == core.Failed && errors.Is(e.Err, context.Canceled) {
		outcome = canceled
	}
	r := c.of(e.Rule, e.DryRun)
	if e.Decisive {
		r.decisive[outcome].Add(1)
	} else {
		r.others[outcome].Add(1)
	}
}

// collect sends every series, even those at zero, so that an alert sees the first increase.
func (c *counts) collect(metrics chan<- prometheus.Metric, s core.Status) {
	for _, r := range s.Rules {
		c.of(r.Name, r.DryRun)
	}
	for outcome := range canceled + 1 {
		label, total := "canceled", uint64(0)
		if outcome != canceled {
			label = outcome.String()
		}
		for name, r := range *c.byRule.Load() {
			decisive, prefix := r.decisive[outcome].Load(), ""
			total += decisive
			if r.dryRun {
				prefix = "dry_run_"
			}
			if name != "" {
				metrics <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(decisive+r.others[outcome].Load()), s.Name, name, prefix+label)
			}
		}
		metrics <- prometheus.MustNewConstMetric(requests, prometheus.CounterValue, float64(total), s.Name, label)
	}
}
