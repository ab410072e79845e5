package otellimit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir-go/weir/core"
)

// guard is the counts of a guard or limiter. They are kept here and read at each collection,
// so that counting allocates nothing, and a series begins at zero for an alert to see its first increase.
type guard struct {
	core.Observable
	name attribute.KeyValue

	requests                      byOutcome
	rules                         sync.Map // of *rule by name, since core.Guard.With can add one at any time
	unavailable, damaged, evicted atomic.Int64
}

type rule struct {
	decisions  byOutcome
	challenges atomic.Int64
}

type byOutcome [canceled + 1]atomic.Int64

func (g *guard) rule(name string) *rule {
	r, ok := g.rules.Load(name)
	if !ok {
		r, _ = g.rules.LoadOrStore(name, new(rule))
	}
	return r.(*rule)
}

type metrics struct {
	requests, decisions, challenges, errors, dropped metric.Int64ObservableCounter

	keys, backlog metric.Int64ObservableUpDownCounter
	degraded      metric.Int64ObservableGauge
	waits, calls  metric.Float64Histogram
}

func newMetrics(meter metric.Meter, guards map[string]*guard) (*metrics, error) {
	var errs []error
	counter := func(name, unit, description string) metric.Int64ObservableCounter {
		c, err := meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	histogram := func(name, description string, first, factor float64, buckets int) metric.Float64Histogram {
		bounds := []float64{first}
		for i := range buckets - 1 {
			bounds = append(bounds, bounds[i]*factor)
		}
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...))
		errs = append(errs, err)
		return h
	}
	m := &metrics{
		requests:   counter("weir.requests", "{request}", "Requests, once each, by what became of them."),
		decisions:  counter("weir.decisions", "{decision}", "Decisions of each rule. A dry run's outcomes start with dry_run_."),
		challenges: counter("weir.challenges", "{challenge}", "Login attempts that were challenged, by the first rule to call for it."),
		errors:     counter("weir.store.errors", "{error}", "Calls that the shared store failed, and times that it was found to have damaged or evicted keys."),
		dropped:    counter("weir.dropped_keys", "{key}", "Live keys lost to the key cap."),
		waits:      histogram("weir.queue.wait.duration", "Time that admitted requests waited for a turn.", 0.001, 4, 9),
		calls:      histogram("weir.store.call.duration", "Time that calls to the shared store took.", 0.000125, 2, 13),
	}
	var keysErr, backlogErr, degradedErr error
	m.keys, keysErr = meter.Int64ObservableUpDownCounter("weir.key.count", metric.WithUnit("{key}"), metric.WithDescription("Keys in this instance's memory."))
	m.backlog, backlogErr = meter.Int64ObservableUpDownCounter("weir.backlog.key.count", metric.WithUnit("{key}"),
		metric.WithDescription("Keys with usage that the shared store has yet to receive."))
	m.degraded, degradedErr = meter.Int64ObservableGauge("weir.degraded", metric.WithDescription("1 while the shared store's outage policy is deciding."))
	if err := errors.Join(append(errs, keysErr, backlogErr, degradedErr)...); err != nil {
		return nil, err
	}
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, g := range guards {
			m.collect(o, g)
		}
		return nil
	}, m.requests, m.decisions, m.challenges, m.errors, m.dropped, m.keys, m.backlog, m.degraded)
	return m, err
}

func (m *metrics) decided(ctx context.Context, g *guard, e *core.Event) {
	outcome := outcomeOf(e)
	if e.Decisive {
		g.requests[outcome].Add(1)
	}
	if e.Rule == "" {
		return
	}
	r := g.rule(e.Rule)
	r.decisions[outcome].Add(1)
	if e.Challenged {
		r.challenges.Add(1)
	}
	if e.Outcome == core.Allowed && (e.Wait > 0 || e.Limit.Algorithm() == "leaky-bucket") {
		m.waits.Record(ctx, e.Wait.Seconds(), metric.WithAttributes(g.name, ruleKey.String(e.Rule), dryRunKey.Bool(e.DryRun)))
	}
}

func (m *metrics) called(g *guard, e core.StoreEvent) {
	if e.Latency > 0 {
		m.calls.Record(context.Background(), e.Latency.Seconds(), metric.WithAttributes(g.name))
	}
	switch {
	case errors.Is(e.Err, core.ErrUnavailable):
		g.unavailable.Add(1)
	case errors.Is(e.Err, core.ErrEvicted):
		g.evicted.Add(1)
	case e.Err != nil:
		g.damaged.Add(1)
	}
}

func (m *metrics) collect(o metric.Observer, g *guard) {
	observe := func(instrument metric.Int64Observable, value int64, attrs ...attribute.KeyValue) {
		o.ObserveInt64(instrument, value, metric.WithAttributes(append(attrs, g.name)...))
	}
	status, degraded := g.Status(), int64(0)
	if status.Degraded {
		degraded = 1
	}
	observe(m.degraded, degraded)
	observe(m.keys, int64(status.Keys))
	observe(m.dropped, status.Dropped)
	if status.Shared {
		observe(m.errors, g.unavailable.Load(), errorTypeKey.String("unavailable"))
		observe(m.errors, g.damaged.Load(), errorTypeKey.String("damaged"))
		observe(m.errors, g.evicted.Load(), errorTypeKey.String("evicted"))
		observe(m.backlog, int64(status.Backlog))
	}
	for i := range g.requests {
		observe(m.requests, g.requests[i].Load(), outcome(i).attribute(false))
	}
	for _, s := range status.Rules {
		r, name := g.rule(s.Name), ruleKey.String(s.Name)
		for i := range r.decisions {
			observe(m.decisions, r.decisions[i].Load(), name, outcome(i).attribute(s.DryRun))
		}
		if n := r.challenges.Load(); n > 0 {
			observe(m.challenges, n, name, dryRunKey.Bool(s.DryRun))
		}
	}
}
