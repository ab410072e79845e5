package core

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

var (
	brokenBody      = headers.Problem(http.StatusInternalServerError, "The rate limiter could not identify or price this request.")
	unavailableBody = headers.Problem(http.StatusServiceUnavailable, "The rate limiter could not admit this request. Try again shortly.")
)

// admit describes the live rule nearest exhaustion.
func (v *visit) admit(ctx context.Context) (answer Answer) {
	g, nearest := v.guard, -1
	for i := range v.claims {
		if c := &v.claims[i]; !c.DryRun && (nearest < 0 || tighter(c, &v.claims[nearest])) {
			nearest = i
		}
	}
	if nearest < 0 {
		return answer
	}
	c := &v.claims[nearest]
	if len(g.forms) > 0 && c.Decider != store.ByNobody {
		format, quota := v.describe(nearest, c.Verdict.Reset)
		format.Allow(v.response, quota, v.fields[:])
	}
	if g.inContext {
		ctx = withDecision(ctx, c)
		answer.Context = ctx
	}
	if g.login {
		answer.Context = v.newAttempt(ctx)
	}
	return answer
}

func tighter(a, b *store.Claim) bool {
	if a.Verdict.Remaining != b.Verdict.Remaining {
		return a.Verdict.Remaining < b.Verdict.Remaining
	}
	return a.Verdict.Reset > b.Verdict.Reset
}

// deny describes the rule with the longest wait, and names all that denied.
func (v *visit) deny() Answer {
	longest, denials := -1, 0
	for i := range v.claims {
		if c := &v.claims[i]; denies(c) {
			denials++
			if longest < 0 || c.Verdict.Wait > v.claims[longest].Verdict.Wait {
				longest = i
			}
		}
	}
	format, quota := v.describe(longest, v.claims[longest].Verdict.Wait)
	mediaType, body := headers.ProblemJSON, v.rules[longest].denial
	if denials > 1 || v.guard.denialBody != nil {
		mediaType, body = v.guard.render(v.violated(), headers.Wait(v.response, quota))
	}
	format.Deny(v.response, quota, mediaType, v.fields[:])
	return Answer{Status: http.StatusTooManyRequests, Body: body}
}

func denies(c *store.Claim) bool { return !c.Verdict.Allowed && !c.DryRun }

func (v *visit) violated() []string {
	names := make([]string, 0, len(v.claims))
	for i := range v.claims {
		if denies(&v.claims[i]) {
			names = append(names, v.rules[i].shownAs)
		}
	}
	return slices.Compact(names)
}

// denyForGood answers a cost that can never fit.
func (v *visit) denyForGood() Answer {
	mediaType, body := v.guard.render(v.tooCostly, 0)
	headers.Refuse(v.response, 0, mediaType, v.fields[:])
	return Answer{Status: http.StatusTooManyRequests, Body: body}
}

func (g *Guard) render(policies []string, wait time.Duration) (mediaType string, body []byte) {
	denial := headers.NewDenial(policies, wait)
	if g.denialBody == nil {
		return headers.ProblemJSON, denial.Problem()
	}
	if mediaType, body = g.denialBody(denial); mediaType == "" {
		mediaType = http.DetectContentType(body) // or each framework would choose its own
	}
	return mediaType, body
}

// describe returns claim i's quota, and the format of this request's limits.
func (v *visit) describe(i int, reset int64) (*headers.Format, headers.Quota) {
	c, format := &v.claims[i], v.guard.format
	quota := headers.Quota{
		Policy:    v.rules[i].policy,
		Limit:     int(c.Meter.Capacity),
		Remaining: int(c.Verdict.Remaining),
		Reset:     time.Duration(reset),
		UnixNano:  c.Now,
	}
	if v.tiered {
		policies := make([]headers.Policy, 0, len(v.meters))
		for at, m := range v.meters {
			if m == c.Meter {
				quota.Policy = len(policies)
			}
			if m.Local != nil && !v.guard.rules[at].DryRun {
				policies = append(policies, policyOf(m.Rule.Name, m.Spec))
			}
		}
		format = v.guard.newFormat(policies)
	}
	return format, quota
}

// refuse answers a request whose key or cost could not be worked out.
func (v *visit) refuse(r *rule, err error) Answer {
	if refusal, ok := errors.AsType[*keys.Refusal](err); ok {
		return v.problem(refusal.Status, refusal.Body, 0)
	}
	v.guard.logRuleError(r, err)
	return v.problem(http.StatusInternalServerError, brokenBody, 0)
}

func (g *Guard) logRuleError(r *rule, err error) {
	r.errorLog.Do(func() {
		g.log(slog.LevelError, "a rule could not be applied to a request",
			slog.String("rule", r.Name), slog.Bool("dry_run", r.DryRun), slog.Any("error", err))
	})
}

// unavailable answers when the store has failed closed, or the request's
// context has ended. A guard of dry runs never refuses.
func (v *visit) unavailable(error) Answer {
	for i := range v.claims {
		if !v.claims[i].DryRun {
			return v.problem(http.StatusServiceUnavailable, unavailableBody, time.Second)
		}
	}
	return Answer{}
}

func (v *visit) problem(status int, body []byte, wait time.Duration) Answer {
	headers.Refuse(v.response, wait, headers.ProblemJSON, v.fields[:])
	return Answer{Status: status, Body: body}
}
