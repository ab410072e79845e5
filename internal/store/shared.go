package store

import (
	"errors"
	"time"

	"github.com/weir-go/weir/internal/memory"
)

var (
	// ErrUnavailable says that a shared store did not answer.
	ErrUnavailable = errors.New("weir: the store is unavailable")
	// ErrUnreadable says that a shared store started a key afresh.
	ErrUnreadable = errors.New("weir: a key's stored state could not be read, so it starts afresh")
)

// Tenant is a limiter or guard, as a shared store sees it.
type Tenant struct {
	Name string
	// Memory is for limiting during an outage.
	Memory *memory.Memory
	// Report hears of each call to the store. The latency is zero if none was made.
	Report func(latency time.Duration, err error)
}

// Shared is a store that keeps many tenants. Only a [Seal] implements it.
type Shared interface{ open(Tenant) Ledger }

// Seal makes the type that embeds it a [Shared], and adds no exported method.
type Seal struct{ opener func(Tenant) Ledger }

// NewSeal returns the seal of a store that opens its ledgers with open.
func NewSeal(open func(Tenant) Ledger) Seal { return Seal{open} }

func (s Seal) open(t Tenant) Ledger { return s.opener(t) }

// Open returns a tenant's ledger in a store.
func Open(s Shared, t Tenant) Ledger { return s.open(t) }
