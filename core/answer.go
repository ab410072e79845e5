package core

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/store"
)

// Answer tells an adapter what to do with a request. It is small enough to be
// passed in registers.
type Answer struct {
	refusal *keys.Refusal
	ctx     context.Context
}

// Stops reports whether the adapter must answer the request itself, with
// Status and Body, and not run its handler.
func (a Answer) Stops() bool { return a.refusal != nil }

// Status is that of a stopped request's response.
func (a Answer) Status() int { return a.refusal.Status }

// Body is that of a stopped request's response. It must not be changed.
func (a Answer) Body() []byte { return a.refusal.Body }

// Context becomes the context of a request that goes on, unless it is nil.
func (a Answer) Context() context.Context { return a.ctx }

var (
	broken     = keys.NewRefusal(http.StatusInternalServerError, "The rate limiter could not identify or price this request.")
	outOfReach = keys.NewRefusal(http.StatusServiceUnavailable, "The rate limiter could not admit this request. Try again shortly.")
)

// admit describes the live rule nearest exhaustion.
func (v *visit) admit(ctx context.Context) (answer Answer) {
	g, nearest := v.guard, -1
	for i := range v.claims {
		if c := &v.claims[i]; !c.DryRun && (nearest < 0 || tighter(c, &v.claims[nearest])) {
			nearest = i
		}
	}
	if g.observed() {
		v.report(true, nearest)
	}
	if nearest < 0 {
		return v.wave()
	}
	c := &v.claims[nearest]
	if len(g.forms) > 0 && c.Decider != store.ByNobody {
		format := v.describe(nearest, c.Verdict.Reset)
		format.Allow(v.response, &v.quota, &v.scratch)
	}
	if g.inContext {
		ctx = withDecision(ctx, c)
		answer.ctx = ctx
	}
	if g.login {
		answer.ctx = v.newAttempt(ctx)
	}
	return answer
}

// wave lets through a request that no live rule limits.
func (v *visit) wave() Answer {
	if v.guard.observed() {
		v.guard.tell(&Event{Decisive: true, Decision: Decision{Allowed: true}})
	}
	return Answer{}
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
	if v.guard.observed() {
		v.report(false, longest)
	}
	format := v.describe(longest, v.claims[longest].Verdict.Wait)
	mediaType, denial := headers.ProblemJSON, v.rules[longest].denial
	if denials > 1 || v.guard.denialBody != nil {
		mediaType, denial = v.guard.render(v.violated(), fields.Wait(v.response, &v.quota))
	}
	format.Deny(v.response, &v.quota, mediaType, &v.scratch)
	return Answer{refusal: denial}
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
	names := make([]string, len(v.tooCostly))
	for i, x := range v.tooCostly {
		names[i] = x.rule.Name
		v.reportExcess(x, i == 0)
	}
	mediaType, denial := v.guard.render(names, 0)
	fields.Refuse(v.response, 0, mediaType, &v.scratch)
	return Answer{refusal: denial}
}

func (g *Guard) render(policies []string, wait time.Duration) (mediaType string, _ *keys.Refusal) {
	denial := fields.NewDenial(policies, wait)
	if g.denialBody == nil {
		return headers.ProblemJSON, tooMany(denial.Problem())
	}
	mediaType, body := g.denialBody(denial)
	if mediaType == "" {
		mediaType = http.DetectContentType(body) // or each framework would choose its own
	}
	return mediaType, tooMany(body)
}

func tooMany(body []byte) *keys.Refusal {
	return &keys.Refusal{Status: http.StatusTooManyRequests, Body: body}
}

// describe sets v.quota to claim i's, and returns the format of this request's limits.
func (v *visit) describe(i int, reset int64) *fields.Format {
	c, format, quota := &v.claims[i], v.guard.format, &v.quota
	quota.Policy, quota.Limit, quota.Remaining = v.rules[i].policy, int(c.Meter.Capacity), int(c.Verdict.Remaining)
	quota.Reset, quota.UnixNano = time.Duration(reset), c.Now
	if v.tiered {
		policies := make([]fields.Policy, 0, len(v.meters))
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
	return format
}

// refuse answers a request whose key or cost could not be worked out.
func (v *visit) refuse(r *rule, err error) Answer {
	v.failed(r, err)
	if refusal, ok := errors.AsType[*keys.Refusal](err); ok {
		return v.problem(refusal, 0)
	}
	return v.problem(broken, 0)
}

// failed reports a rule's error, and logs it unless the fault is the client's.
func (v *visit) failed(r *rule, err error) {
	v.reportError(r, err)
	if _, refused := errors.AsType[*keys.Refusal](err); !refused {
		r.errorLog.Do(func() {
			v.guard.log(slog.LevelError, "a rule could not be applied to a request",
				slog.String("rule", r.Name), slog.Bool("dry_run", r.DryRun), slog.Any("error", err))
		})
	}
}

// unavailable answers when the store has failed closed, or the request's
// context has ended. A guard of dry runs never refuses.
func (v *visit) unavailable(err error) Answer {
	for _, r := range v.rules {
		if !r.DryRun {
			v.reportError(r, err)
			return v.problem(outOfReach, time.Second)
		}
	}
	return v.wave()
}

func (v *visit) problem(refusal *keys.Refusal, wait time.Duration) Answer {
	fields.Refuse(v.response, wait, headers.ProblemJSON, &v.scratch)
	return Answer{refusal: refusal}
}
