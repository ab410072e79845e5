package admin

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/limits"
)

// report is all that is known of a client.
type report struct {
	Standings []standingView `json:"standings"`
	// Unchecked rules may deny the client, but need more of its key than was given.
	Unchecked []uncheckedRule `json:"unchecked"`
	// Denials tell what no count can: that a plan is Blocked, or a cost did not fit.
	Denials []denialView `json:"denials"`
}

type uncheckedRule struct {
	Guard   string `json:"guard"`
	Rule    string `json:"rule"`
	KeyedBy string `json:"keyedBy"`
}

type denialView struct {
	Guard string `json:"guard"`
	leader
}

// effect is what a standing does to the client's next request.
type effect string

const (
	allows     effect = "allows"
	denies     effect = "denies"
	challenges effect = "challenges"
	// mayDeny is a used-up tier that may be the client's, or a fallback key.
	mayDeny effect = "mayDeny"
	// otherPlan is a tier that the client was not last charged under.
	otherPlan effect = "otherPlan"
	// distrusts says that the account's devices count as unknown.
	distrusts effect = "distrusts"
)

type standingView struct {
	Guard      string     `json:"guard"`
	Rule       string     `json:"rule"`
	DryRun     bool       `json:"dryRun"`
	Key        string     `json:"key"`
	Limit      core.Limit `json:"limit"`
	Blocked    bool       `json:"blocked"`
	Remaining  int        `json:"remaining"`
	Capacity   int        `json:"capacity"`
	RetryAfter float64    `json:"retryAfterSeconds"`
	Degraded   bool       `json:"degraded"`

	// Effect is what would happen if the rule were no dry run.
	Effect     effect  `json:"effect"`
	Algorithm  string  `json:"algorithm"`
	ResetAfter float64 `json:"resetAfterSeconds"`
	Debt       int64   `json:"debt,omitempty"`
	Tiered     bool    `json:"tiered,omitempty"`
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

// add reports on one guard, given the client's standings and those of the Global keys.
func (r *report) add(m *monitor, q query, own, global []core.Standing) {
	status := m.Status()
	accountAlone := status.Login && strings.TrimSpace(q.Account) != "" && strings.TrimSpace(q.Address+q.Device) == ""
	trustsDevices := status.Login && slices.ContainsFunc(own, func(s core.Standing) bool { return s.Rule == "devices" && s.Decision.Allowed })
	for _, rule := range status.Rules {
		standings, isGlobal := under(rule, own), false
		if len(standings) == 0 { // a client with a key of its own is not counted under FirstOf's Global
			standings, isGlobal = under(rule, global), true
		}
		var member string
		if accountAlone {
			member = members[rule.Name]
		}
		for _, s := range standings {
			v := viewOf(s, rule, effectOf(s, standings, status.Login))
			v.Guard, v.Global, v.Member, v.Local = m.name, isGlobal, member, !status.Shared
			v.Clearable = v.Clearable && !isGlobal
			v.SparesDevices = trustsDevices && rule.Name != "device" && rule.Name != "devices"
			// A lookup lists a rule's keys in the order in which a request tries them.
			v.Fallback = isGlobal && rule.KeyedBy != "global" || s.Key != standings[0].Key && hasAddress(s.Key)
			if v.Fallback && v.Effect == denies {
				v.Effect = mayDeny
			}
			if q.covers(s.Rule, s.Key) && (!isGlobal || v.Blocked && !v.DryRun) {
				v.Blocked = v.Blocked && !s.Challenge // a login's site never denies
				r.Standings = append(r.Standings, v)
			}
		}
		// An unlimited rule has no standing, and nor has a pair or device that is free.
		if len(standings) == 0 && member == "" && !rule.DryRun && rule.Limit != core.Unlimited() && q.covers(rule.Name, q.Key) {
			r.Unchecked = append(r.Unchecked, uncheckedRule{m.name, rule.Name, rule.KeyedBy})
		}
	}
	m.mu.Lock()
	denials := m.denied.recent(time.Now())
	m.mu.Unlock()
	for _, l := range denials {
		if q.covers(l.Rule, l.Key) && l.isOf(q.Client, own) {
			r.Denials = append(r.Denials, denialView{m.name, l})
		}
	}
}

func under(rule core.RuleStatus, all []core.Standing) []core.Standing {
	return slices.DeleteFunc(slices.Clone(all), func(s core.Standing) bool { return s.Rule != rule.Name })
}

func hasAddress(key string) bool {
	return slices.ContainsFunc(strings.Fields(key), func(part string) bool {
		address, _, _ := strings.Cut(part, "/")
		_, err := netip.ParseAddr(address)
		return err == nil
	})
}

// isOf cannot go by the standings alone, since a rule whose own limit is Unlimited has none.
func (l *leader) isOf(c core.Client, standings []core.Standing) bool {
	return slices.ContainsFunc(standings, func(s core.Standing) bool { return s.Key == l.Key }) ||
		!reflect.ValueOf(c).IsZero() && reflect.DeepEqual(c, l.Client) ||
		c.APIKey != "" && strings.HasSuffix(l.Key, string(keys.AppendMask(nil, strings.TrimSpace(c.APIKey))))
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
		Rule: s.Rule, DryRun: s.DryRun, Key: s.Key, Limit: s.Limit, Blocked: !d.Allowed, Remaining: d.Remaining, Capacity: d.Limit,
		RetryAfter: d.RetryAfter.Seconds(), Degraded: d.Degraded, Effect: e, Algorithm: s.Limit.Algorithm(),
		ResetAfter: d.ResetAfter.Seconds(), Tiered: rule.Tiered, LastCharged: s.Current && rule.Tiered, Clearable: d.ResetAfter > 0,
	}
	switch spec.Kind {
	case algo.InFlight: // slots stay, and their times are a guess. Only a penalty makes the wait longer.
		v.Clearable = d.RetryAfter > time.Duration(spec.Per)
		if !v.Clearable {
			v.ResetAfter = 0
		}
	case algo.TokenBucket, algo.LeakyMeter:
		// While a penalty outlasts the refill, both times are the penalty's.
		if !d.Allowed && (d.ResetAfter > d.RetryAfter || rule.Penalty == core.Penalty{}) {
			v.Debt = max(spec.UnitsIn(int64(d.ResetAfter)-1)+1-spec.Capacity(), 0)
		}
	}
	return v
}
