package core

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/store"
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
	// rule's own. A rule keeps state for up to 256 distinct limits; for any
	// further one it applies its own, and logs a warning.
	LimitFor func(Request) Limit
	// DryRun makes the rule count and report to observers, but never deny,
	// delay or show in a response.
	DryRun bool
	// Penalty blocks a key that runs out. It is off by default.
	Penalty Penalty
}

// rule is a Rule made ready for requests.
type rule struct {
	Rule
	key    *keys.Def[Source]
	stored *store.Rule
	// shownAs is the name that clients are told.
	shownAs string
	// policy is the rule's place in RateLimit-Policy, or -1 if it has none.
	policy int
	// denial is the default 429 from this rule alone.
	denial *keys.Refusal

	errorLog, warning *rate.Sometimes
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
		if r.queues() {
			queues = append(queues, r.Name)
		}
	}
	if len(queues) > 1 {
		faults.Addf("at most one rule may queue, but %q are all LeakyBuckets", queues)
	}
}

func (r *Rule) queues() bool { return r.Limit.queues() && !r.DryRun }

func (g *Guard) newRule(r Rule, shownAs string) rule {
	stored := store.NewRule(g.memory, r.Name, r.Limit.spec, r.Penalty.algorithm())
	stored.Tiered = r.LimitFor != nil
	return rule{
		Rule:     r,
		key:      r.Key.def(),
		stored:   stored,
		shownAs:  shownAs,
		policy:   -1,
		denial:   tooMany(fields.NewDenial([]string{shownAs}, time.Second).Problem()),
		errorLog: onceAMinute(),
		warning:  onceAMinute(),
	}
}

// meterFor returns the meter of the limit that applies to req.
func (g *Guard) meterFor(r *rule, req Request) *store.Meter {
	if r.LimitFor == nil {
		return r.stored.Own
	}
	limit := r.LimitFor(req)
	if limit == (Limit{}) {
		return r.stored.Own
	}
	if m := r.stored.Meter(limit.spec); m != nil {
		return m
	}
	r.warning.Do(func() {
		g.log(slog.LevelWarn, "LimitFor has returned too many distinct limits, so the rule's own applies",
			slog.String("rule", r.Name), slog.Int("max_limits", store.MaxLimits), slog.String("limit", limit.String()))
	})
	return r.stored.Own
}

func policyOf(name string, spec algo.Spec) fields.Policy {
	return fields.Policy{Name: name, Quota: int(spec.N), Window: time.Duration(spec.Per)}
}
