package remote_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/fakeserver"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

const (
	estimate = 500
	// longestDelay is the most that the network holds up a call.
	longestDelay = 3 * time.Second
)

// simulation is a fleet that sells tokens on a bad network, and its books.
type simulation struct {
	*testing.T
	seed   uint64
	server *fakeserver.Server
	// quota gives the limit of n. turns says that it starts afresh at midnight.
	quota func(n int) core.Limit
	turns bool
	// losesDecisions lets the network cut them off too. Each may then leave the books out by its estimate.
	losesDecisions bool
	maxKeys        int

	mu  sync.Mutex
	rng *rand.Rand
	// These go by customer.
	tokens, requests, cutOff map[string]int
}

func newSimulation(seed uint64) *simulation {
	s := &simulation{
		seed: seed, server: &fakeserver.Server{Sharded: seed%2 == 1}, losesDecisions: seed%3 == 2, maxKeys: 1000,
		rng: rand.New(rand.NewPCG(seed, 0)), tokens: map[string]int{}, requests: map[string]int{}, cutOff: map[string]int{},
	}
	s.quota, s.turns = func(n int) core.Limit { return core.Daily(n, nil) }, true
	switch seed % 5 {
	case 1:
		s.quota = func(n int) core.Limit { return core.FixedWindow(n, 24*time.Hour) }
	case 2:
		s.quota, s.turns = func(n int) core.Limit { return core.SlidingLog(n, 24*time.Hour) }, false
	case 3:
		s.quota, s.turns = func(n int) core.Limit { return core.StrictWindow(n, 24*time.Hour) }, false
	case 4:
		s.quota, s.turns = func(n int) core.Limit { return core.SlidingCounter(n, 72*time.Hour) }, false // the whole run is in one window
	}
	return s
}

func (s *simulation) guard(link *fakeserver.Link, tokens, requests int) *core.Guard {
	customer := keyfunc.APIKey("Key")
	again := keyfunc.Func("again", func(r core.Request) (string, error) { return r.Header("Key"), nil }) // on another shard
	return core.NewGuard([]core.Rule{
		{Name: "tokens", Key: customer, Limit: s.quota(tokens), Settle: core.RefundServerErrors, Cost: func(core.Request) int { return estimate }},
		{Name: "parallel", Key: customer, Limit: core.InFlight(6)},
		{Name: "requests", Key: again, Limit: s.quota(requests)},
	}, core.WithStore(link), core.WithName("api"), core.WithMaxKeys(s.maxKeys), core.WithLogger(slog.New(slog.DiscardHandler)))
}

// network is one instance's. Its weather changes every few seconds.
func (s *simulation) network() func(fakeserver.Call) fakeserver.Fate {
	var weather int
	var changes time.Time
	return func(call fakeserver.Call) fakeserver.Fate {
		s.mu.Lock()
		defer s.mu.Unlock()
		if time.Now().After(changes) {
			weather, changes = s.rng.IntN(8), time.Now().Add(s.upTo(5*time.Second))
		}
		fate, trouble := fakeserver.Fate{There: s.upTo(5 * time.Millisecond), Back: s.upTo(5 * time.Millisecond)}, weather
		if weather >= 6 {
			trouble = s.rng.IntN(16) // each call has its own luck
		}
		decides, resets := call.What == "charge", len(call.Changes) > 0 && call.Changes[0].Kind == store.Reset
		switch {
		case trouble == 0, resets && trouble < 5, decides && !s.losesDecisions && (trouble == 3 || trouble == 4):
			fate.Refused = errDown
		case trouble == 1:
			fate.There = s.upTo(longestDelay)
		case trouble == 2:
			fate.Back = s.upTo(longestDelay)
		case trouble == 3 || trouble == 4:
			fate.LosesRequest, fate.LosesReply = trouble == 3, trouble == 4
			if decides {
				_, name, _ := strings.Cut(call.Key, "customer")
				s.cutOff["customer"+name]++
			}
		}
		return fate
	}
}

func (s *simulation) upTo(d time.Duration) time.Duration {
	return time.Duration(s.rng.Int64N(int64(d)))
}

func (s *simulation) book(customer string, tokens, requests int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[customer] += tokens
	s.requests[customer] += requests
}

func send(ctx context.Context, g *core.Guard, customer string, handler http.HandlerFunc) {
	nethttp.Middleware(g)(handler).ServeHTTP(httptest.NewRecorder(), testkit.Get("203.0.113.7", "Key: "+customer).WithContext(ctx))
}

// request may be left by its client, and may cost more or less than its estimate, or nothing.
func (s *simulation) request(g *core.Guard, rng *rand.Rand, customer string) {
	ctx, leave := context.WithCancel(s.Context())
	defer leave()
	if rng.IntN(6) == 0 {
		time.AfterFunc(time.Duration(rng.Int64N(int64(20*time.Millisecond))), leave)
	}
	send(ctx, g, customer, func(w http.ResponseWriter, r *http.Request) {
		cost := []int{0, 10, estimate, 3000}[rng.IntN(4)]
		core.SetCost(r.Context(), "tokens", cost)
		time.Sleep(30*time.Millisecond + time.Duration(rng.Int64N(int64(time.Second))))
		if ctx.Err() == nil && rng.IntN(8) == 0 {
			w.WriteHeader(http.StatusBadGateway)
			cost = 0
		}
		s.book(customer, cost, 1)
	})
}

// reset is for a customer whom only this goroutine serves. It gets through as soon as the store is back.
func (s *simulation) reset(g *core.Guard, customer string) {
	time.Sleep(longestDelay + time.Second)
	for g.UnblockRules(s.Context(), core.Client{APIKey: customer, Named: map[string]string{"again": customer}}, "tokens", "requests") != nil {
		time.Sleep(10 * time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[customer], s.requests[customer] = 0, 0
}

// traffic runs on every instance for a while, and returns when its last request has ended.
func (s *simulation) traffic(fleet []*core.Guard, phase uint64) {
	var clients sync.WaitGroup
	end := time.Now().Add(15 * time.Second)
	for i := range 5 * len(fleet) {
		g, rng := fleet[i%len(fleet)], rand.New(rand.NewPCG(s.seed, phase<<8+uint64(i)))
		clients.Go(func() {
			for time.Now().Before(end) {
				time.Sleep(time.Duration(rng.Int64N(int64(100 * time.Millisecond))))
				if own := fmt.Sprint("customer of ", i); i >= len(fleet) {
					s.request(g, rng, fmt.Sprint("customer ", rng.IntN(4)))
				} else if rng.IntN(12) > 0 {
					s.request(g, rng, own)
				} else {
					s.reset(g, own)
				}
			}
		})
	}
	clients.Wait()
}

// stream reports a cost, and runs until its context ends.
func (s *simulation) stream(ctx context.Context, g *core.Guard, customer string, admitted chan<- bool) {
	ran := false
	send(s.Context(), g, customer, func(_ http.ResponseWriter, r *http.Request) {
		core.SetCost(r.Context(), "tokens", 7000)
		ran = true
		admitted <- true
		<-ctx.Done()
	})
	if !ran {
		admitted <- false
	}
}

// streams opens one on each instance, and counts those that are admitted.
func (s *simulation) streams(ctx context.Context, fleet []*core.Guard, customer string) (running int) {
	admitted := make(chan bool)
	for _, g := range fleet {
		go s.stream(ctx, g, customer, admitted)
		if <-admitted {
			running++
		}
	}
	return running
}

// run returns where the server's totals differ from what was served.
func (s *simulation) run(t *testing.T) (differences []string) {
	synctest.Test(t, func(t *testing.T) {
		s.T = t
		midnight := time.Now().Add(24 * time.Hour)
		time.Sleep(time.Until(midnight) - 5*time.Minute)
		var fleet []*core.Guard
		var links []*fakeserver.Link
		for i := range uint64(3) {
			link := s.server.Connect(remote.Config{Timeout: timeout, Policy: remote.Policy((s.seed/6 + i) % 4 % 3)}, s.network())
			fleet, links = append(fleet, s.guard(link, 60_000, 70)), append(links, link)
		}

		s.traffic(fleet, 1)
		time.Sleep(time.Until(midnight) - 25*time.Second)
		overnight, morning := context.WithDeadline(t.Context(), midnight.Add(time.Second))
		defer morning()
		straddling := s.streams(overnight, fleet, "customer overnight")
		s.burst(fleet, midnight.Add(-longestDelay-2*time.Second))
		time.Sleep(time.Until(midnight))
		s.book("customer overnight", straddling*estimate, straddling)
		if s.turns {
			s.mu.Lock()
			for customer := range s.tokens {
				s.tokens[customer], s.requests[customer] = 0, 0
			}
			s.mu.Unlock()
		}
		s.book("customer overnight", straddling*(7000-estimate), 0)
		s.traffic(fleet, 2)

		untilExit, exit := context.WithCancel(t.Context())
		open := s.streams(untilExit, fleet, "customer at exit")
		s.book("customer at exit", open*7000, open)
		closing, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		for _, link := range links {
			testkit.NoError(t, link.Close(closing))
		}
		differences = s.audit()
		exit()
		time.Sleep(time.Minute) // for copies that are still on their way
		differences = append(differences, s.audit()...)
	})
	return differences
}

// burst ends at an instant, so that some of its backlog is still there at midnight.
func (s *simulation) burst(fleet []*core.Guard, end time.Time) {
	var clients sync.WaitGroup
	for i, g := range fleet {
		rng := rand.New(rand.NewPCG(s.seed, 3<<8+uint64(i)))
		clients.Go(func() {
			for time.Until(end) > 2*time.Second {
				s.request(g, rng, "customer late")
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	clients.Wait()
}

func (s *simulation) audit() (differences []string) {
	const all = 1_000_000_000
	auditor := s.guard(s.server.Connect(remote.Config{Timeout: timeout}, func(fakeserver.Call) fakeserver.Fate { return fakeserver.Fate{} }), all, all)
	s.mu.Lock()
	defer s.mu.Unlock()
	for customer := range s.tokens {
		standings, err := auditor.Peek(nethttp.Request(testkit.Get("203.0.113.7", "Key: "+customer)))
		testkit.NoError(s, err)
		compare := func(standing core.Standing, served, estimate int) {
			stored := standing.Decision.Limit - standing.Decision.Remaining
			if slack := s.cutOff[customer] * estimate; stored < served-slack || stored > served+slack {
				differences = append(differences, fmt.Sprintf("%s has %d %s, and was served %d ± %d", customer, stored, standing.Rule, served, slack))
			}
		}
		compare(standings[0], s.tokens[customer], estimate)
		compare(standings[2], s.requests[customer], 1)
	}
	if held, _ := s.server.Slots(); held > 0 {
		differences = append(differences, fmt.Sprint(held, " slots are held"))
	}
	return differences
}

func TestStoreHoldsWhatWasServed(t *testing.T) {
	t.Parallel()
	seeds := uint64(30) // each kind of quota, on shards and not, with lost decisions and without
	if testing.Short() {
		seeds = 5
	}
	for seed := range seeds {
		s := newSimulation(seed)
		if differences := s.run(t); len(differences) > 0 {
			t.Errorf("seed %d:\n%s", seed, strings.Join(differences, "\n"))
		}
	}
}

func TestSimulationCatchesFaults(t *testing.T) {
	t.Parallel()
	for fault, plant := range map[string]func(*simulation){
		"a retry that counts twice": func(s *simulation) { s.server.IgnoresMarks = true },
		"a backlog that is dropped": func(s *simulation) { s.maxKeys = 1 },
	} {
		caught := false
		for seed := uint64(0); seed < 4 && !caught; seed++ {
			s := newSimulation(seed)
			plant(s)
			caught = len(s.run(t)) > 0
		}
		if !caught {
			t.Errorf("%s was not caught", fault)
		}
	}
}
