// Package fakeserver is a shared store that needs no socket, so that it can run in a
// synctest bubble. A test decides what the network does to each call.
package fakeserver

import (
	"fmt"
	"sync"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// Server holds the keys of a fleet. Its zero value is empty, and on the real or the bubble's clock.
type Server struct {
	// Sharded makes each key a shard of its own.
	Sharded bool
	// Ahead is how far its clock is from its clients'.
	Ahead time.Duration
	// IgnoresMarks is a fault, for showing that a test can fail: a retry then counts twice.
	IgnoresMarks bool

	mu    sync.Mutex
	keys  map[name]*entry
	marks map[sender]mark
}

type sender struct {
	id    uint64
	shard string
}

type mark struct{ number, expires int64 }

type name struct{ namespace, rule, key string }

type entry struct {
	usage     map[algo.Spec][]int64
	strikes   algo.PenaltyState
	estimates algo.Estimates
	// leases has one of no units for each that has been revoked.
	leases map[uint64]lease
}

type lease struct{ units, lapses int64 }

func (s *Server) now() int64 { return time.Now().Add(s.Ahead).UnixNano() }

func (s *Server) entry(namespace string, t store.Target) *entry {
	n := name{namespace, t.Limit.Rule.Name, string(t.Key)}
	if s.keys == nil {
		s.keys = map[name]*entry{}
	}
	if s.keys[n] == nil {
		s.keys[n] = &entry{usage: map[algo.Spec][]int64{}, leases: map[uint64]lease{}}
	}
	return s.keys[n]
}

func (e *entry) held(now int64) (units int64) {
	for _, l := range e.leases {
		if l.lapses > now {
			units += l.units
		}
	}
	return units
}

func (e *entry) state(limit *store.Limit, now int64) store.State {
	s := store.State{Algorithm: algo.NewNumeric(limit.Spec), Usage: e.usage[limit.Shape()], Strikes: e.strikes, Estimates: e.estimates}
	if limit.Kind == algo.InFlight {
		s.Usage = []int64{e.held(now)}
	}
	return s
}

func (e *entry) renew(id uint64, units, now int64) {
	if known, ok := e.leases[id]; !ok || known.units > 0 || known.lapses <= now {
		e.leases[id] = lease{units, now + int64(remote.LeaseTerm)}
	}
}

// Decide answers ops at once.
func (s *Server) Decide(namespace string, ops []store.Op, mode store.Mode) remote.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := remote.Reply{Now: s.now()}
	for i := range ops {
		reply.States = append(reply.States, s.entry(namespace, ops[i].Target).state(ops[i].Limit, reply.Now))
	}
	reply.Decide(ops, mode)
	for i, op := range ops {
		e := s.entry(namespace, op.Target)
		e.strikes, e.estimates = reply.States[i].Strikes, reply.States[i].Estimates
		if op.Limit.Kind != algo.InFlight {
			e.usage[op.Limit.Shape()] = reply.States[i].Usage
		} else if reply.Results[i].Charged {
			e.renew(op.Lease, op.Cost, reply.Now)
		}
	}
	return reply
}

// Adjust applies changes at once.
func (s *Server) Adjust(namespace string, changes []store.Adjustment) remote.Reply {
	return s.AdjustOnce(namespace, changes, remote.Mark{})
}

// AdjustOnce is Adjust, unless the server has seen the mark.
func (s *Server) AdjustOnce(namespace string, changes []store.Adjustment, mark remote.Mark) remote.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := remote.Reply{Now: s.now(), States: make([]store.State, len(changes))}
	isNew := s.mark(mark, changes[0].Target, reply.Now)
	for i, a := range changes {
		e := s.entry(namespace, a.Target)
		if !isNew {
			reply.States[i] = e.state(a.Limit, reply.Now)
			continue
		}
		switch a.Kind {
		case store.Reset:
			clear(e.usage)
			e.strikes = algo.PenaltyState{}
		case store.Renew:
			e.renew(a.Lease, a.Cost, reply.Now)
		case store.Release:
			delete(e.leases, a.Lease)
		case store.Revoke:
			e.leases[a.Lease] = lease{0, reply.Now + int64(remote.LeaseTerm)}
		case store.Refund, store.Cancel, store.Debit:
			e.estimates = e.estimates.Settle(a.Estimate)
			reply.States[i] = e.state(a.Limit, reply.Now)
			reply.Adjust(&a, &reply.States[i])
			e.usage[a.Limit.Shape()] = reply.States[i].Usage
		default:
			panic(fmt.Sprint("an adjustment of kind ", a.Kind))
		}
	}
	return reply
}

// mark records a mark, and reports whether it is new.
func (s *Server) mark(m remote.Mark, first store.Target, now int64) bool {
	from := sender{id: m.Sender}
	if m.Sharded {
		from.shard = string(first.Shard())
	}
	if last := s.marks[from]; m.Sender != 0 && last.number >= m.Number && now < last.expires && !s.IgnoresMarks {
		return false
	}
	if s.marks == nil {
		s.marks = map[sender]mark{}
	}
	s.marks[from] = mark{m.Number, now + m.KeepFor}
	return true
}

// Slots counts the units of all live leases, and the leases that are remembered as revoked.
func (s *Server) Slots() (held int64, revoked int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.keys {
		held += e.held(s.now())
		for _, l := range e.leases {
			if l.units == 0 {
				revoked++
			}
		}
	}
	return held, revoked
}

// Restart forgets everything.
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys, s.marks = nil, nil
}
