// Package promlimit exports what guards and limiters do as Prometheus metrics.
// No label holds anything that a client sent.
package promlimit

import (
	"errors"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/watched"
)

// New returns a collector, and starts to observe. Give it all of a program's
// guards and limiters at once. It panics if two have one name. A guard brings
// along those that its With makes, even later.
func New(all ...core.Observable) prometheus.Collector {
	var faults problems.List
	watched.Check(&faults, all)
	faults.Check("promlimit.New")

	c := &collector{
		all:        all,
		challenges: counter("challenges_total", "Login attempts that were challenged, by the first rule to call for it.", "guard", "rule", "dry_run"),
		errors:     counter("store_errors_total", "Calls that the shared store failed, and times that it was found to have damaged or evicted keys.", "guard", "kind"),
		waits:      histogram("queue_wait_seconds", "Time that admitted requests waited for a turn.", prometheus.ExponentialBuckets(0.001, 4, 9), "guard", "rule", "dry_run"),
		latency:    histogram("store_latency_seconds", "Time that calls to the shared store took.", prometheus.ExponentialBuckets(0.000125, 2, 13), "guard"),
	}
	for _, o := range all {
		counts := newCounts()
		c.counts = append(c.counts, counts)
		o.Observe(c.observer(o.Status(), counts))
	}
	return c
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "weir", Name: name, Help: help}, labels)
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: "weir", Name: name, Help: help, Buckets: buckets}, labels)
}

var (
	degraded = prometheus.NewDesc("weir_degraded", "1 while the shared store's outage policy is deciding.", []string{"guard"}, nil)
	keysHeld = prometheus.NewDesc("weir_keys", "Keys in this instance's memory.", []string{"guard"}, nil)
	backlog  = prometheus.NewDesc("weir_backlog_keys", "Keys with usage that the shared store has yet to receive.", []string{"guard"}, nil)
	dropped  = prometheus.NewDesc("weir_dropped_keys_total", "Live keys lost to the key cap.", []string{"guard"}, nil)
)

type collector struct {
	all                []core.Observable
	counts             []*counts // of each of all
	challenges, errors *prometheus.CounterVec
	waits, latency     *prometheus.HistogramVec
}

func (c *collector) observer(s core.Status, counts *counts) core.Observer {
	o := core.Observer{IgnoresKeys: true, Decision: func(e core.Event) {
		counts.add(&e)
		if e.Challenged {
			c.challenges.WithLabelValues(s.Name, e.Rule, strconv.FormatBool(e.DryRun)).Inc()
		}
		if e.Outcome == core.Allowed && (e.Wait > 0 || e.Limit.Algorithm() == "leaky-bucket") {
			c.waits.WithLabelValues(s.Name, e.Rule, strconv.FormatBool(e.DryRun)).Observe(e.Wait.Seconds())
		}
	}}
	if s.Shared {
		o.Store = c.storeObserver(s.Name)
	}
	return o
}

func (c *collector) storeObserver(guard string) func(core.StoreEvent) {
	latency := c.latency.WithLabelValues(guard)
	unavailable, damaged := c.errors.WithLabelValues(guard, "unavailable"), c.errors.WithLabelValues(guard, "damaged")
	evicted := c.errors.WithLabelValues(guard, "evicted")
	return func(e core.StoreEvent) {
		if e.Latency > 0 {
			latency.Observe(e.Latency.Seconds())
		}
		switch {
		case errors.Is(e.Err, core.ErrUnavailable):
			unavailable.Inc()
		case errors.Is(e.Err, core.ErrEvicted):
			evicted.Inc()
		case e.Err != nil:
			damaged.Inc()
		}
	}
}

func (c *collector) vectors() []prometheus.Collector {
	return []prometheus.Collector{c.challenges, c.errors, c.waits, c.latency}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, vec := range c.vectors() {
		vec.Describe(descs)
	}
	descs <- requests
	descs <- decisions
	descs <- degraded
	descs <- keysHeld
	descs <- dropped
	descs <- backlog
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for i, o := range c.all {
		s, isDegraded := o.Status(), 0.0
		c.counts[i].collect(metrics, s)
		if s.Degraded {
			isDegraded = 1
		}
		metrics <- prometheus.MustNewConstMetric(degraded, prometheus.GaugeValue, isDegraded, s.Name)
		metrics <- prometheus.MustNewConstMetric(keysHeld, prometheus.GaugeValue, float64(s.Keys), s.Name)
		metrics <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, float64(s.Dropped), s.Name)
		if s.Shared {
			metrics <- prometheus.MustNewConstMetric(backlog, prometheus.GaugeValue, float64(s.Backlog), s.Name)
		}
	}
	for _, vec := range c.vectors() {
		vec.Collect(metrics)
	}
}
