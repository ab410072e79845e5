package admin

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
)

// report is all that is known of a client.
type report struct {
	Standings []standingView `json:"standings"`
	// Unchecked rules may deny the client, but need more of its key than was given.
	Unchecked []uncheckedRule `json:"unchecked"`
	// Denials tell what no count can: that a cost did not fit, or that an unchecked rule is in the way.
	Denials []denialView `json:"denials"`
	// Troubles lists the guards whose answer is missing, or may not be the fleet's.
	Troubles []trouble `json:"troubles"`
}

func newReport() report {
	return report{[]standingView{}, []uncheckedRule{}, []denialView{}, []trouble{}}
}

type uncheckedRule struct {
	Guard   string `json:"guard"`
	Rule    string `json:"rule"`
	KeyedBy string `json:"keyedBy"`
	// Unsure says that the rule could be stopping the client for more than a minute, with no denial to show it.
	Unsure bool `json:"unsure,omitempty"`
}

type denialView struct {
	Guard string `json:"guard"`
	leader
	// Stands says that the client's next request may be denied for the same reason.
	Stands bool `json:"stands,omitempty"`
	// TooCostly says that the cost was more than the limit can ever admit.
	TooCostly bool `json:"tooCostly,omitempty"`
}

type trouble struct {
	Guard string `json:"guard"`
	// OutagePolicy is set while the store is failing.
	OutagePolicy string `json:"outagePolicy,omitempty"`
	Backlog      int    `json:"backlog,omitempty"`
	Error        string `json:"error,omitempty"`
}

// effect is what a standing does to the client's next request.
type effect string

const (
	allows     effect = "allows"
	denies     effect = "denies"
	challenges effect = "challenges"
	// mayDeny is a used-up tier that may be the client's, or a fallback key.
	mayDeny effect = "mayDeny"
	// deniedLately has room for one unit, but denied the client in the last minute.
	deniedLately effect = "deniedLately"
	// mayNotFit has room for one unit, but perhaps not for what a request costs.
	mayNotFit effect = "mayNotFit"
	// unknown is a rule whose limit only a request would tell.
	unknown effect = "unknown"
	// uncounted is a rule that admits everything, since its store has failed open.
	uncounted effect = "uncounted"
	// otherPlan is a tier that the client was not last charged under.
	otherPlan effect = "otherPlan"
	// distrusts says that the account's devices count as unknown.
	distrusts effect = "distrusts"
)

type standingView struct {
	Guard  string `json:"guard"`
	Rule   string `json:"rule"`
	DryRun bool   `json:"dryRun"`
	Key    string `json:"key"`
	// Limit, Remaining and Capacity are left out when they are not known.
	Limit      core.Limit `json:"limit,omitzero"`
	Blocked    bool       `json:"blocked"`
	Remaining  *int       `json:"remaining,omitempty"`
	Capacity   *int       `json:"capacity,omitempty"`
	RetryAfter float64    `json:"retryAfterSeconds"`
	Degraded   bool       `json:"degraded"`

	// Effect is what would happen if the rule were no dry run.
	Effect     effect  `json:"effect"`
	Algorithm  string  `json:"algorithm"`
	ResetAfter float64 `json:"resetAfterSeconds"`
	Debt       int     `json:"debt,omitempty"`
	// Tiered says that the limit is from LimitFor, so the next request may have another.
	Tiered bool `json:"tiered,omitempty"`
	// LastCharged marks the client's tier.
	LastCharged bool `json:"lastCharged,omitempty"`
	Global      bool `json:"global,omitempty"`
	// Fallback marks an address or a Global key that counts only requests without a key of their own.
	Fallback bool `json:"fallback,omitempty"`
	// SparesDevices says that a trusted device signs in whatever this standing is.
	SparesDevices bool `json:"sparesDevices,omitempty"`
	// Member is "address" or "device" for a pair or device that was found by its account alone.
	Member string `json:"member,omitempty"`
	// Clearable says that unblocking would change something.
	Clearable bool `json:"clearable,omitempty"`
	// Local says that the count is in this instance's memory, and no other's.
	Local bool `json:"local,omitempty"`
}

// members are the rules of a login whose keys are listed under their account.
var members = map[string]string{"pair": "address", "device": "device"}

// add reports on one guard.
func (r *report) add(l lookup, q query) {
	t := trouble{Guard: l.name, Backlog: l.status.Backlog}
	if l.status.Degraded || errors.Is(l.err, core.ErrUnavailable) {
		t.OutagePolicy = l.status.OutagePolicy
	}
	if l.err != nil && !errors.Is(l.err, core.ErrNoRule) {
		t.Error = detailOf(l.err)
	}
	if t != (trouble{Guard: l.name}) {
		r.Troubles = append(r.Troubles, t)
	}
	if t.Error != "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, rule := range l.status.Rules {
		if q.covers(rule.Name, q.Key) {
			r.addRule(l, q, rule, time.Now())
		}
	}
}

func (r *report) addRule(l lookup, q query, rule core.RuleStatus, now time.Time) {
	standings, isGlobal := under(rule, l.own), false
	if len(standings) == 0 { // a client with a key of its own is not counted under FirstOf's Global
		standings, isGlobal = under(rule, l.global), true
	}
	var member string
	if l.status.Login && strings.TrimSpace(q.Account) != "" && strings.TrimSpace(q.Address+q.Device) == "" || l.devicesFree && rule.Name == "device" {
		member = members[rule.Name]
	}
	// An unlimited rule has no standing, and nor has a pair or device that is free.
	unchecked := lacksKey(rule, standings) && member == "" && !rule.DryRun && (rule.Tiered || rule.Limit != core.Unlimited())
	if unchecked {
		unsure := rule.Tiered || blocksForLong(rule) || l.latest.hasLost(rule.Name, now)
		r.Unchecked = append(r.Unchecked, uncheckedRule{l.name, rule.Name, rule.KeyedBy, unsure})
	}

	var denials []denialView
	for _, d := range l.latest.of(rule.Name, l.own, unchecked, now) {
		if q.covers(d.Rule, d.Key) {
			denials = append(denials, denialView{l.name, d.leader, d.stands(rule, standings, now), d.tooCostly})
		}
	}
	r.Denials = append(r.Denials, denials...)

	trustsDevices := l.status.Login && slices.ContainsFunc(l.own, func(s core.Standing) bool { return s.Rule == "devices" && s.Decision.Allowed })
	for _, s := range standings {
		e := effectOf(s, standings, l.status.Login)
		if e == allows {
			e = l.doubtOf(s, rule, denials)
		}
		v := viewOf(s, rule, e)
		v.Guard, v.Global, v.Member, v.Local = l.name, isGlobal, member, !l.status.Shared
		v.Clearable = v.Clearable && !isGlobal
		v.SparesDevices = trustsDevices && rule.Name != "device" && rule.Name != "devices"
		// A lookup lists a rule's keys in the order in which a request tries them.
		v.Fallback = isGlobal && rule.KeyedBy != "global" || s.Key != standings[0].Key && hasAddress(s.Key)
		if v.Fallback && v.Effect == denies {
			v.Effect = mayDeny
		}
		inDoubt := len(l.own) > 0 && (hasLimitFor(rule) || e == mayNotFit)
		if q.covers(s.Rule, s.Key) && (!isGlobal || !v.DryRun && (v.Blocked || inDoubt)) {
			v.Blocked = v.Blocked && !s.Challenge // a login's site never denies
			r.Standings = append(r.Standings, v)
		}
	}
}

// doubtOf is the effect of a standing that has room for one unit.
func (l lookup) doubtOf(s core.Standing, rule core.RuleStatus, denials []denialView) effect {
	seen := l.costs[rule.Name]
	cost := seen.most
	if cost == 0 || cost > s.Decision.Limit { // with the largest unknown or another plan's, all its usage may be one request's
		cost = max(s.Decision.Used, seen.least)
	}
	ranOut := func(d denialView) bool {
		return d.Stands && d.Key == s.Key && !d.TooCostly && d.Limit != core.Blocked()
	}
	switch {
	case s.Decision.Degraded && l.status.OutagePolicy != "LimitLocally":
		return uncounted
	case slices.ContainsFunc(denials, ranOut):
		return deniedLately
	case !s.Current:
		return unknown
	case rule.HasCost && s.Decision.Remaining < cost:
		return mayNotFit
	default:
		return allows
	}
}

// needs ends the error of a client that finds no rule.
func (r *report) needs() string {
	var all []string
	for _, rule := range r.Unchecked {
		if !slices.Contains(all, rule.KeyedBy) {
			all = append(all, rule.KeyedBy)
		}
	}
	if len(all) == 0 {
		return ""
	}
	return " alone. Give every part of one of these: " + strings.Join(all, "; ")
}

// lacksKey reports whether a rule was found by nothing, or only by the address that stands in for its key.
func lacksKey(rule core.RuleStatus, standings []core.Standing) bool {
	byAddress := slices.Contains(strings.Split(rule.KeyedBy, " or "), "ip")
	return !slices.ContainsFunc(standings, func(s core.Standing) bool { return byAddress || !isAddress(s.Key) })
}

func hasLimitFor(rule core.RuleStatus) bool { return rule.Tiered && !rule.HasPlan }

// blocksForLong reports whether a rule's denial can outlast a minute.
func blocksForLong(rule core.RuleStatus) bool {
	spec, _ := limits.Parse(rule.Limit.String())
	return spec.Kind == algo.Calendar || spec.Kind == algo.Blocked || time.Duration(spec.Per) > lately || rule.Penalty.Max > lately
}

func under(rule core.RuleStatus, all []core.Standing) []core.Standing {
	return slices.DeleteFunc(slices.Clone(all), func(s core.Standing) bool { return s.Rule != rule.Name })
}

func hasAddress(key string) bool { return slices.ContainsFunc(strings.Fields(key), isAddress) }

func isAddress(key string) bool {
	address, _, _ := strings.Cut(key, "/")
	_, err := netip.ParseAddr(address)
	return err == nil
}

// effectOf is given all the standings under s's rule.
func effectOf(s core.Standing, all []core.Standing, login bool) effect {
	anyTier := func(is func(core.Standing) bool) bool {
		return slices.ContainsFunc(all, func(t core.Standing) bool { return t.Key == s.Key && is(t) })
	}
	switch {
	case !s.Current && anyTier(func(t core.Standing) bool { return t.Current }):
		return otherPlan
	case s.Challenge:
		return challenges
	case s.Decision.Allowed:
		return allows
	case login && s.Rule == "devices":
		return distrusts
	case !s.Current && (s.Limit == core.Blocked() || anyTier(func(t core.Standing) bool { return t.Decision.Allowed })):
		return mayDeny
	default:
		return denies
	}
}

func viewOf(s core.Standing, rule core.RuleStatus, e effect) standingView {
	d := s.Decision
	spec, _ := limits.Parse(s.Limit.String())
	v := standingView{
		Rule: s.Rule, DryRun: s.DryRun, Key: s.Key, Blocked: !d.Allowed,
		RetryAfter: d.RetryAfter.Seconds(), Degraded: d.Degraded, Effect: e,
		ResetAfter: d.ResetAfter.Seconds(), Tiered: hasLimitFor(rule), LastCharged: s.Current && hasLimitFor(rule), Clearable: d.ResetAfter > 0,
	}
	if !s.Current && e != otherPlan {
		return v
	}
	v.Limit, v.Algorithm = s.Limit, s.Limit.Algorithm()
	if e != uncounted && spec.Kind != algo.Unlimited {
		v.Remaining, v.Capacity, v.Debt = &d.Remaining, &d.Limit, max(d.Used-d.Limit, 0)
	}
	if spec.Kind == algo.InFlight { // slots stay, and their times are a guess. Only a penalty makes the wait longer.
		v.Clearable = d.RetryAfter > time.Duration(spec.Per)
		if !v.Clearable {
			v.ResetAfter = 0
		}
	}
	return v
}
