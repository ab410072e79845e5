package core

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir-go/weir/headers"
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
	*family
	// rules is those that this guard applies. It and what follows are set by [Guard.setRules].
	rules []*rule
	// queue is the rule whose own limit queues, if there is one.
	queue *rule
	// simple says that [call.runSimple] applies.
	simple bool
	// settles says that a rule has Settle.
	settles bool
	calls   sync.Pool
}

// family is what a guard shares with those that [Guard.With] makes from it.
type family struct {
	engine
	// address is the key of a request that lacks its rule's key. It is the first
	// guard's, so that such a request has one count on every route.
	address *keys.Def
	// login says that the guard is from [NewLoginGuard].
	login      bool
	newPlanner func() planner
	// notMiddleware says why the guard cannot stand in front of a route, or is nil.
	notMiddleware error

	maxWait    time.Duration
	skip       func(Request) bool
	inContext  bool
	format     fields.Format
	denialBody func(headers.Denial) (string, []byte)

	mu sync.Mutex // guards all
	// all is the rules of every guard, oldest first. It is only appended to.
	all []*rule
}

// NewGuard returns a guard. If any rule or option is wrong, it panics with a
// list of every problem. At most one rule may be a [LeakyBucket].
func NewGuard(rules []Rule, opts ...Option) *Guard {
	var faults problems.List
	checkRules(&faults, rules)
	s := configure(ruleGuards, opts, &faults)
	format := fields.NewFormat(&faults, s.forms)
	faults.Check("core.NewGuard")
	g := newGuard(rules, s, format, ruleGuards)
	g.newPlanner = func() planner { return rulePlanner{} }
	return g
}

func newGuard(rules []Rule, s settings, format fields.Format, built kind) *Guard {
	g := &Guard{family: &family{
		login: built == loginGuards, maxWait: s.maxWait, skip: s.skip, inContext: s.inContext, format: format, denialBody: s.denialBody,
	}}
	g.start(s)
	for _, r := range rules {
		g.all = append(g.all, g.newRule(r, cmp.Or(s.shownAs, r.Name)))
	}
	g.address = firstIPKey(g.all)
	g.setRules(g.all)
	g.warnOfUserKeys(0)
	return g
}

// setRules readies a new guard, and works out all that follows from its rules.
func (g *Guard) setRules(rules []*rule) {
	g.rules = rules
	g.simple = len(rules) == 1 && rules[0].simple() && !g.shared
	g.settles = slices.ContainsFunc(rules, func(r *rule) bool { return r.Settle != nil })
	for _, r := range rules {
		if r.queues() && !g.login { // a login's pair and device may both queue, since only one applies
			g.queue = r
		}
	}
	g.calls.New = func() any { return g.newCall() }
}

func (g *Guard) newCall() *call {
	n := len(g.rules)
	return &call{
		guard: g, planner: g.newPlanner(), keys: keys.Buffer{Warn: g.warn},
		limits: make([]*ruleLimit, 0, n), ops: make([]store.Op, 0, n), results: make([]store.Result, 0, n),
		quota: fields.Quota{Policies: []*fields.Policy{g.rules[0].own.policy}}, // for runSimple, which makes no plan
	}
}

// firstIPKey ignores dry runs, so that adding one changes no decision.
func firstIPKey(rules []*rule) *keys.Def {
	for _, r := range rules {
		if r.key.IP != nil && !r.DryRun {
			return r.key.IP
		}
	}
	return keys.Peer()
}

func (g *Guard) warn(msg string, attrs ...slog.Attr) { g.log(slog.LevelWarn, msg, attrs...) }
