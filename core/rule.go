package core

import (
	"fmt"
	"strings"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/throttle"
)

// Rule is one limit on one key. Name, Key and Limit are required.
type Rule struct {
	// Name is shown to clients. It is printable ASCII, and unique within a
	// guard whatever the letter case.
	Name string
	// Key says whose allowance a request uses. A request that has no such key
	// is counted under its address.
	Key   Key
	Limit Limit

	// Cost is how many units a request uses, one by default. A cost that the
	// limit can never admit is a 429 without Retry-After; a negative one is a 500.
	Cost func(Request) int
	// Skip picks requests that this rule neither counts nor denies.
	Skip func(Request) bool
	// LimitFor picks a request's limit, for tiers. The zero Limit means the
	// rule's own. It may return any number of distinct limits.
	LimitFor func(Request) Limit
	// DryRun makes the rule count and report to observers, but never deny,
	// delay or show in a response.
	DryRun bool
	// Penalty blocks a key that runs out. It is off by default.
	Penalty Penalty
	// Settle gives an admitted request's final cost, once its response has ended.
	// Less than Cost is a refund, and more is charged whatever is left. With it, a
	// Cost of zero is admitted only while a unit is left. [AsReported],
	// [RefundServerErrors] and [OnlyStatus] are the usual ones.
	Settle func(Result) int
}

// rule is a Rule made ready for requests.
type rule struct {
	Rule
	key *keys.Def
	// shownAs is the name that clients are told.
	shownAs string
	// own is Rule.Limit, as opposed to a tier from LimitFor.
	own *ruleLimit
	// tiers is nil without LimitFor.
	tiers *memory.Cache[*ruleLimit]

	errorLog, warning throttle.Throttle
}

func checkRules(faults *problems.List, rules []Rule) {
	if len(rules) == 0 {
		faults.Addf("there are no rules")
	}
	named := map[string]bool{}
	var queues []string
	for i, r := range rules {
		label := fmt.Sprintf("rule %d (%q)", i+1, r.Name)
		checkName(faults, label+": Name", r.Name)
		if name := strings.ToLower(r.Name); named[name] {
			faults.Addf("%s: duplicate Name; names are compared without case", label)
		} else if name != "" {
			named[name] = true
		}
		if r.Key.def() == nil {
			faults.Addf("%s: Key is missing; package keyfunc makes keys", label)
		}
		if r.Limit == (Limit{}) {
			faults.Addf("%s: Limit is missing", label)
		}
		r.Penalty.check(faults, label+": Penalty")
		if r.Settle != nil && r.Limit.holdsSlots() {
			faults.Addf("%s: Settle does not apply to an InFlight limit, whose slots are always given back", label)
		}
		if r.queues() {
			queues = append(queues, r.Name)
		}
	}
	if len(queues) > 1 {
		faults.Addf("at most one rule may queue, but %q are all LeakyBuckets", queues)
	}
}

func (r *Rule) queues() bool { return r.Limit.spec.Queues() && !r.DryRun }

func (r *Rule) simple() bool {
	return r.Cost == nil && r.Skip == nil && r.LimitFor == nil && !r.DryRun && r.Penalty == (Penalty{}) &&
		r.Settle == nil && !r.queues() && !r.Limit.spec.Stateless() && !r.Limit.holdsSlots()
}

func (g *Guard) newRule(config Rule, shownAs string) *rule {
	r := &rule{Rule: config, key: config.Key.def(), shownAs: shownAs}
	g.prepareLimits(r)
	return r
}
