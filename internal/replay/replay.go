package replay

import (
	"math"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/simulate"
)

// replay is every limit's run over the same requests.
type replay struct {
	clients  clients
	trials   []*trial
	traffic  series
	requests int
	// late counts requests that came after later ones, and were counted at that later time.
	late        int
	first, last int64
}

// trial is one limit's run.
type trial struct {
	limit   core.Limit
	limiter *simulate.Limiter
	// window measures what gets through in a true window, with a log that never denies.
	window  *algo.Log
	clients []standing

	denials         series
	denied, delayed int
	peak, peakOf    int
}

type standing struct {
	denied   int
	admitted algo.LogState
}

func newReplay(limits []core.Limit) *replay {
	r := &replay{clients: clients{numbers: map[string]int{}}}
	for _, limit := range limits {
		t := &trial{limit: limit, limiter: simulate.New(limit)}
		t.window = algo.NewLog(algo.Spec{Kind: algo.SlidingLog, N: math.MaxInt32, Per: int64(t.limiter.Span())})
		r.trials = append(r.trials, t)
	}
	return r
}

func (r *replay) arrive(req request) {
	r.requests++
	if r.requests == 1 {
		r.first = req.at
	}
	if req.at < r.last {
		r.late++
	}
	r.last = max(r.last, req.at)
	since := time.Duration(r.last - r.first)
	r.traffic.add(since, 1)
	for _, t := range r.trials {
		denied := 0
		if !t.admits(req.client, r.clients.names[req.client], r.last) {
			denied = 1
		}
		t.denials.add(since, denied)
	}
}

func (t *trial) admits(client int, name string, at int64) bool {
	for len(t.clients) <= client {
		t.clients = append(t.clients, standing{})
	}
	s := &t.clients[client]
	delay, admitted := t.limiter.Arrive(name, time.Unix(0, at))
	if !admitted {
		s.denied, t.denied = s.denied+1, t.denied+1
		return false
	}
	if delay > 0 {
		t.delayed++
	}
	var v algo.Verdict
	s.admitted, v = t.window.Decide(s.admitted, at+int64(delay), algo.Request{Cost: 1, Charge: true})
	if inWindow := math.MaxInt32 - int(v.Remaining); inWindow > t.peak {
		t.peak, t.peakOf = inWindow, client
	}
	return true
}
