package books

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

const (
	million, vast   = 1_000_000, 1_000_000_000
	estimate, slots = 500, 1000
	// soon is how long a test waits for what should take a moment. It is less than a lease's term, so that no slot comes back by lapsing.
	soon = 20 * time.Second
)

// instance is one copy of an API that sells tokens.
type instance struct {
	store closingStore
	guard *core.Guard
	// fallbacks counts the requests that the outage policy has decided.
	fallbacks atomic.Int64
}

func (c config) quota() core.Limit { return core.Monthly(c.Quota, c.BillingDay, nil) }

func (c config) options(store core.Store) []core.Option {
	return []core.Option{core.WithStore(store), core.WithName(c.Name), core.WithLogger(slog.New(slog.DiscardHandler))}
}

func (c config) instanceOn(store closingStore) *instance {
	key := keyfunc.APIKey("X-API-Key")
	in := &instance{store: store, guard: core.NewGuard([]core.Rule{
		{Name: "tokens", Key: key, Limit: c.quota(), Cost: func(core.Request) int { return estimate }, Settle: core.AsReported},
		{Name: "open", Key: key, Limit: core.InFlight(slots)},
	}, c.options(store)...)}
	in.guard.Observe(core.Observer{Decision: func(e core.Event) {
		if e.Decisive && e.Decision.Degraded {
			in.fallbacks.Add(1)
		}
	}})
	return in
}

func (s *site) newStore() closingStore {
	store, client, err := s.connect()
	testkit.NoError(s.t, err)
	s.t.Cleanup(func() {
		s.mend()
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = store.Close(ended) // which stops its work in the background
		_ = client.Close()
	})
	return store
}

func (s *site) newInstance() *instance { return s.instanceOn(s.newStore()) }

func (s *site) newLimiter() *core.Limiter {
	return core.NewLimiter(s.quota(), s.options(s.newStore())...)
}

func request(key string) *http.Request { return testkit.Get("203.0.113.7", "X-API-Key: "+key) }

// serve reports whether a request was admitted.
func (in *instance) serve(key string, cost int) bool {
	return in.serveUntil(key, cost, func() {})
}

func (in *instance) serveUntil(key string, cost int, wait func()) bool {
	return testkit.Serve(in.guard, request(key), func(_ http.ResponseWriter, r *http.Request) {
		core.SetCost(r.Context(), "tokens", cost)
		wait()
	}).Code == http.StatusOK
}

// begin returns once n of ann's requests have reported a cost. They run until end is called.
func (in *instance) begin(n, cost int) (end func()) {
	var reported, ended sync.WaitGroup
	ending := make(chan struct{})
	reported.Add(n)
	for range n {
		ended.Go(func() {
			if !in.serveUntil("ann", cost, func() { reported.Done(); <-ending }) {
				reported.Done()
			}
		})
	}
	reported.Wait()
	return func() {
		close(ending)
		ended.Wait()
	}
}

// handler is the instance as a process serves it.
func (in *instance) handler() http.Handler {
	work := func(_ http.ResponseWriter, r *http.Request) {
		cost, _ := strconv.Atoi(r.FormValue("cost"))
		core.SetCost(r.Context(), "tokens", cost)
	}
	mux, limit := http.NewServeMux(), nethttp.Middleware(in.guard)
	mux.Handle("/work", limit(http.HandlerFunc(work)))
	mux.Handle("/stream", limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work(w, r)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})))
	mux.HandleFunc("/spin", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		testkit.CountParallel(8, func(int) bool {
			for r.Context().Err() == nil { //nolint:revive // it is meant to spin
			}
			return true
		})
	})
	mux.HandleFunc("/fallbacks", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, in.fallbacks.Load()) })
	return mux
}
