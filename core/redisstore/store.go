// Package redisstore lets a fleet share its limits, on Redis or Valkey: a single
// primary, Sentinel or Cluster.
//
// Decisions are those of the memory store, on the server's clock. When the server
// does not answer in time, each instance limits from its own memory until it is back.
package redisstore

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

const (
	defaultPrefix  = "weir"
	defaultTimeout = 100 * time.Millisecond
)

// Store is given to core.WithStore. Any number of limiters and guards can share
// one, and several can share a client. Call [Store.Close] before exit.
type Store struct {
	seal
	client *remote.Client
}

type seal = store.Seal

// New returns a store on client, which can be left at its default options. It
// does not wait for the server. It panics if an option is wrong.
func New(client redis.UniversalClient, opts ...Option) *Store {
	var faults problems.List
	if client == nil || reflect.ValueOf(client).IsZero() {
		faults.Addf("the client is nil; make one with redis.NewClient or redis.NewClusterClient")
	}
	s := settings{prefix: defaultPrefix, Config: remote.Config{Timeout: defaultTimeout}}
	for opt := range problems.Options(&faults, opts) {
		opt.apply(&s, &faults)
	}
	faults.Check("redisstore.New")

	servers := newServers(client, s)
	return &Store{store.NewSeal(func(ns store.Namespace) store.Store {
		return servers.Open(ns, &backend{prefix: s.prefix, name: ns.Name, servers: servers})
	}), servers.Client}
}

// Close is the last call before exit, once the server has shut down or given up on that. It settles
// open requests at the cost that they have reported, frees this instance's slots, and sends the
// backlog. It tries until ctx ends or, with no deadline, until five seconds pass without
// progress. Its error then says how much is unsent, and it can be called again.
//
// It does not close the client. Afterwards, the outage policy decides every request.
func (s *Store) Close(ctx context.Context) error { return s.client.Close(ctx) }

// Option configures a [Store].
type Option struct {
	apply func(*settings, *problems.List)
}

type settings struct {
	remote.Config
	prefix string
	// sharded is nil if that is to be found out.
	sharded *bool
}

// WithPrefix starts the name of every key with prefix and a colon, in place of "weir:".
func WithPrefix(prefix string) Option {
	return Option{func(s *settings, faults *problems.List) {
		s.prefix = strings.TrimSuffix(prefix, ":")
		if s.prefix == "" || strings.ContainsAny(prefix, "{}") {
			faults.Addf("WithPrefix needs text without braces, which choose a Cluster's slot, not %q", prefix)
		}
	}}
}

// WithTimeout is how long a request waits for the server, 100 ms by default. It
// holds whatever the client's own timeouts are. Allow for at least three round trips.
func WithTimeout(d time.Duration) Option {
	return Option{func(s *settings, faults *problems.List) { s.SetTimeout(faults, d) }}
}

// WithSharding says whether keys may be on different servers or in different slots,
// so that one script cannot reach them all. Without it, the store finds out when
// it starts. Set it for a proxy that has one server now and may be given more.
func WithSharding(sharded bool) Option {
	return Option{func(s *settings, _ *problems.List) { s.sharded = &sharded }}
}

// OutagePolicy says who decides while the server does not answer.
type OutagePolicy uint8

const (
	// LimitLocally applies each limit in this instance's memory, and is the
	// default. A key goes on from what the server last told this instance.
	LimitLocally OutagePolicy = iota
	// FailOpen admits everything. While the server is only overloaded, a key that
	// this instance knows to be blocked stays blocked.
	FailOpen
	// FailClosed admits nothing: a guard answers 503, and a limiter returns
	// core.ErrUnavailable.
	FailClosed
)

// WithOutagePolicy replaces [LimitLocally].
func WithOutagePolicy(policy OutagePolicy) Option {
	return Option{func(s *settings, faults *problems.List) { s.SetPolicy(faults, remote.Policy(policy)) }}
}
