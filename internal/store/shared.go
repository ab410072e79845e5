package store

import (
	"context"
	"errors"
	"time"

	"github.com/weir-go/weir/internal/memory"
)

var (
	// ErrUnavailable says that a shared store did not answer.
	ErrUnavailable = errors.New("weir: the store is unavailable")
	// ErrUnreadable says that a shared store started a key afresh.
	ErrUnreadable = errors.New("weir: a key's stored state could not be read, so it starts afresh")
	// ErrEvicted says that a server has dropped keys to free memory.
	ErrEvicted = errors.New("weir: the store has evicted keys")
)

// Namespace is a limiter or guard, as a shared store sees it.
type Namespace struct {
	Name string
	// Memory is for limiting during an outage.
	Memory *memory.Memory
	// Report hears of each call to the store. The latency is zero if none was made.
	Report func(latency time.Duration, err error)
	// Log is for errors that no request is there to take.
	Log func(error)
	// SettleOpen is called when the store is closed. It settles the requests in progress, and counts those that it is still waiting for.
	SettleOpen func(context.Context) (left int)
}

// Remote is a namespace's part of a shared store.
type Remote interface {
	Store
	// OutagePolicy is the name of the policy's constant.
	OutagePolicy() string
	// Backlog counts the keys with usage that the server has not confirmed.
	Backlog() int
}

// Shared is a store that keeps many namespaces. Only a [Seal] implements it.
type Shared interface{ open(Namespace) Store }

// Seal makes the type that embeds it a [Shared], and adds no exported method.
type Seal struct{ opener func(Namespace) Store }

// NewSeal returns the seal of a store that opens its namespaces with open.
func NewSeal(open func(Namespace) Store) Seal { return Seal{open} }

func (s Seal) open(ns Namespace) Store { return s.opener(ns) }

// Open returns a namespace's part of a shared store.
func Open(s Shared, ns Namespace) Store {
	ns.Memory.LeaveMachineClock()
	return s.open(ns)
}
