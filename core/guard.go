package core

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
)

// Guard applies rules to HTTP requests, all or nothing: a request that one rule
// denies is charged to none. An adapter's Middleware puts it in front of routes.
//
// One Guard on many routes or frameworks is one allowance, charged each time a
// request passes it. It is safe for concurrent use and needs no closing.
type Guard struct {
	engine
	rules []rule
	// address keys a request that lacks a rule's key.
	address *keys.Def[Source]
	// queue is the rule whose own limit queues, if there is one.
	queue *rule

	maxWait      time.Duration
	skip         func(Request) bool
	inContext    bool
	needsContext bool
	plain        bool
	forms        []headers.Form
	format       *fields.Format
	denialBody   func(headers.Denial) (string, []byte)

	// login says that the rules are those of [Login], which [visit.claimLogin] applies.
	login   bool
	devices *device.Issuer

	visits sync.Pool
}

// NewGuard returns a guard. If any rule or option is wrong, it panics with a
// list of every problem. At most one rule may be a [LeakyBucket].
func NewGuard(rules []Rule, opts ...Option) *Guard {
	var faults problems.List
	checkRules(&faults, rules)
	s := configure(ruleGuards, opts, &faults)
	if _, err := fields.NewFormat(s.forms, nil); err != nil {
		faults = append(faults, strings.Split(err.Error(), "\n")...)
	}
	faults.Check("core.NewGuard")
	return newGuard(rules, s)
}

func newGuard(rules []Rule, s settings) *Guard {
	g := &Guard{
		rules:        make([]rule, len(rules)),
		maxWait:      s.maxWait,
		skip:         s.skip,
		inContext:    s.inContext,
		needsContext: s.inContext || s.store != nil,
		plain:        isPlain(rules, s),
		forms:        s.forms,
		denialBody:   s.denialBody,
	}
	g.start(s)
	var policies []fields.Policy
	for i := range rules {
		g.rules[i] = g.newRule(rules[i], cmp.Or(s.policy, rules[i].Name))
		r := &g.rules[i]
		if !r.DryRun && !r.Limit.unlimited() {
			r.policy = len(policies)
			policies = append(policies, policyOf(r.Name, r.Limit.spec))
		}
		if r.queues() {
			g.queue = r
		}
	}
	g.address = firstIPKey(g.rules)
	g.format = g.newFormat(policies)
	g.visits.New = func() any { return g.newVisit() }
	return g
}

// firstIPKey prefers live rules, so that adding a dry run changes no decision.
func firstIPKey(rules []rule) *keys.Def[Source] {
	for i := range rules {
		if r := &rules[i]; r.key.IP != nil && !r.DryRun {
			return r.key.IP
		}
	}
	return keys.Peer(Source.Peer)
}

func (g *Guard) newFormat(policies []fields.Policy) *fields.Format {
	format, _ := fields.NewFormat(g.forms, policies) // the forms, names and limits have been checked
	return format
}

func (g *Guard) warnOfPeer(msg string, peer netip.Addr) {
	from := "a Unix socket"
	if peer.IsValid() {
		from = peer.String()
	}
	g.log(slog.LevelWarn, msg, slog.String("peer", from))
}

// Check decides a request, and sets the header fields of its response. It
// blocks while the request waits in a queue. Adapters call it.
//
// It is generic so that it can copy src into memory that is reused: putting a
// source of more than one word in an interface would allocate.
func Check[S any, P interface {
	*S
	Source
}](g *Guard, src S, response headers.Response) Answer {
	v, ok := g.visits.Get().(*visit)
	if !ok {
		panic("weir: a Guard must come from NewGuard or NewLoginGuard")
	}
	held, ok := v.req.src.(P)
	if !ok {
		held = new(S)
		v.req.src = held
	}
	*held, v.response = src, response
	answer := v.check()
	*held = *new(S)
	v.clear()
	g.visits.Put(v)
	return answer
}

type decisionKey struct{}

// DecisionFrom returns the decision on the request that ctx belongs to, under
// the rule nearest exhaustion. It needs [WithDecisionInContext].
func DecisionFrom(ctx context.Context) (Decision, bool) {
	d, ok := ctx.Value(decisionKey{}).(Decision)
	return d, ok
}

// withDecision keeps an outer guard's decision if that is tighter.
func withDecision(ctx context.Context, c *store.Claim) context.Context {
	d := decisionOf(c)
	if outer, ok := DecisionFrom(ctx); ok && outer.Remaining < d.Remaining {
		return ctx
	}
	return context.WithValue(ctx, decisionKey{}, d)
}
