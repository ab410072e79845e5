package fakeserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// Call is what the network sees of a round trip.
type Call struct {
	// What is "peek", "strike", "charge only", "charge", "adjust", "read" or "probe".
	What string
	// Key is its first target's.
	Key     string
	Changes []store.Adjustment
}

// Fate is what becomes of a call. The zero Fate answers it at once.
type Fate struct {
	// There and Back are how long the request and the reply take.
	There, Back time.Duration
	// Refused fails the call before it has changed anything.
	Refused error
	// LosesRequest and LosesReply cut the connection, so that the client cannot tell which it was.
	LosesRequest, LosesReply bool
	// Handshake says that the call needs a new connection.
	Handshake bool
}

// ErrCut is the error of a call whose request or reply is lost.
var ErrCut = errors.New("the connection was cut")

// Link is one instance's store on a server. It can be given to core.WithStore.
type Link struct {
	store.Seal
	*remote.Client
	server  *Server
	network func(Call) Fate
	breaker *remote.Breaker
}

// Connect returns a store whose calls each meet the fate that network gives them.
func (s *Server) Connect(config remote.Config, network func(Call) Fate) *Link {
	l := &Link{Client: remote.NewClient(config), server: s, network: network}
	l.breaker = l.NewBreaker(l)
	l.Seal = store.NewSeal(func(ns store.Namespace) store.Store { return l.Open(ns, backend{l, ns.Name}) })
	return l
}

// Probes is for the breaker.
func (l *Link) Probes(near string) []func(context.Context) error {
	return []func(context.Context) error{func(context.Context) error {
		t := l.start(Call{What: "probe", Key: near}, func() {})
		<-t.done
		return t.Err()
	}}
}

// Abandon has nothing to do, since every call leaves at once.
func (*Link) Abandon(error) {}

type trip struct {
	Fate
	done chan struct{}
}

func (l *Link) start(call Call, work func()) *trip {
	t := &trip{l.network(call), make(chan struct{})}
	go func() {
		defer close(t.done)
		time.Sleep(t.There)
		if t.Refused == nil && !t.LosesRequest {
			work()
		}
		time.Sleep(t.Back)
	}()
	return t
}

func (t *trip) Done() <-chan struct{} { return t.done }
func (t *trip) Withdraw() bool        { return t.Refused != nil }
func (t *trip) Connecting() bool      { return t.Handshake }

func (t *trip) Err() error {
	if t.LosesRequest || t.LosesReply {
		return cmp.Or(t.Refused, ErrCut)
	}
	return t.Refused
}

type backend struct {
	*Link
	name string
}

func (b backend) Sharded() bool  { return b.server.Sharded }
func (b backend) Degraded() bool { return b.breaker.Degraded() }

func (b backend) ask(ctx context.Context, call Call, work func() remote.Reply) (remote.Reply, error) {
	var reply remote.Reply
	err := b.breaker.Call(ctx, call.Key, func() remote.Trip { return b.start(call, func() { reply = work() }) })
	if err != nil {
		remote.IfLate(err, func() (remote.Reply, error) { return reply, nil })
		return remote.Reply{}, err
	}
	return reply, nil
}

func (b backend) Decide(ctx context.Context, ops []store.Op, mode store.Mode) (remote.Reply, error) {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Key = bytes.Clone(ops[i].Key)
	}
	what := [...]string{store.Peek: "peek", store.StrikeOnly: "strike", store.ChargeOnly: "charge only", store.Charge: "charge"}[mode]
	return b.ask(ctx, Call{What: what, Key: string(ops[0].Key)}, func() remote.Reply { return b.server.Decide(b.name, ops, mode) })
}

func (b backend) Adjust(ctx context.Context, changes []store.Adjustment, mark remote.Mark) (remote.Reply, error) {
	changes = slices.Clone(changes)
	return b.ask(ctx, Call{"adjust", string(changes[0].Key), changes}, func() remote.Reply { return b.server.AdjustOnce(b.name, changes, mark) })
}

// The server keeps no lists of tiers or members, so these calls only make their round trip.

func (b backend) read(ctx context.Context, key []byte) error {
	_, err := b.ask(ctx, Call{What: "read", Key: string(key)}, func() remote.Reply { return remote.Reply{} })
	return err
}

func (b backend) Tiers(ctx context.Context, t store.Target) (all []algo.Spec, last algo.Spec, _ error) {
	return nil, last, b.read(ctx, t.Key)
}

func (b backend) PeekMembers(ctx context.Context, op store.Op) ([]store.Result, error) {
	return nil, b.read(ctx, op.Owner)
}

func (b backend) ResetMembers(ctx context.Context, t store.Target) error { return b.read(ctx, t.Owner) }
