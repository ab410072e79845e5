package core

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/rfc9457"
	"github.com/weir-go/weir/internal/store"
)

// reply is the response to a stopped request, without its header fields.
type reply struct {
	Stop
	// mediaType is empty if the application writes the body.
	mediaType string
	body      []byte
}

func problem(status int, detail string) *reply {
	return &reply{Stop{Status: status, Detail: detail}, rfc9457.MediaType, rfc9457.Plain(status, detail)}
}

var (
	canceledReply    = problem(rfc9457.StatusClientClosed, "The request was canceled before it was admitted.")
	invalidReply     = problem(http.StatusInternalServerError, "The rate limiter could not identify or price this request.")
	unavailableReply = problem(http.StatusServiceUnavailable, "The rate limiter could not admit this request. Try again shortly.")
)

// stop writes the header fields of a request that is not admitted, and returns the rest of its response.
func (c *call) stop(out outcome, response headers.Response, own bool) *reply {
	g := c.guard
	stopped, wait := invalidReply, time.Duration(0)
	switch out.verdict {
	case denied:
		wait = time.Duration(c.results[out.decisive].Wait)
		c.describe(out.decisive, wait, wait)
		if stopped = c.denial(); own || g.denialBody != nil {
			stopped = g.customise(stopped, fields.Wait(response, &c.quota), own)
		}
		g.format.Deny(response, &c.quota, stopped.mediaType, &c.scratch)
		return stopped
	case tooCostly:
		stopped = c.neverAdmitted()
	case invalid:
		if refused := new(keys.RequestError); errors.As(out.fault.err, &refused) {
			stopped = problem(refused.Status, refused.Detail)
		}
	case unavailable:
		stopped, wait = unavailableReply, time.Second
	}
	if c.canceled(out.fault) {
		stopped, wait = canceledReply, time.Second // a server that is shutting down cancels clients that are still there
	}
	stopped = g.customise(stopped, wait, own)
	fields.Stop(response, wait, stopped.mediaType, &c.scratch)
	if out.decisive >= 0 {
		c.tellQuota(out.decisive, response)
	}
	return stopped
}

// canceled reports whether a fault is only the request's own cancellation, whether
// a queue, a store or a key function met it.
func (c *call) canceled(f *fault) bool {
	return errors.Is(f.err, context.Canceled) && c.req.Context().Err() != nil
}

// allow describes result i of an admitted request, and returns the handler's context or nil.
func (c *call) allow(i int, response headers.Response) (ctx context.Context) {
	g, r := c.guard, &c.results[i]
	if r.Remaining == 0 && len(c.ops) > 1 {
		c.tellQuota(c.longestUsedUp(i), response)
	} else {
		c.tellQuota(i, response)
	}
	if g.inContext {
		ctx = withDecision(c.req.Context(), decisionOf(c.limits[i].Limit, r))
	}
	return ctx
}

// tellQuota writes what is left under result i, if that is known.
func (c *call) tellQuota(i int, response headers.Response) {
	if format, r := c.guard.format, &c.results[i]; format != 0 && r.DecidedBy != store.FailedOpen {
		c.describe(i, time.Duration(r.Reset), c.window(i))
		format.Allow(response, &c.quota, &c.scratch)
	}
}

func (c *call) describe(i int, reset, window time.Duration) {
	limit, r, q := c.limits[i], &c.results[i], &c.quota
	q.Policy, q.Limit, q.Remaining = limit.policy, int(limit.Capacity), int(r.Remaining)
	q.Reset, q.Window, q.UnixNano = reset, window, r.Now
	if c.guard.format.ListsEveryRule() {
		c.listEveryRule()
	}
}

// denial returns the default 429. The same rules usually deny again, so the last is kept.
func (c *call) denial() *reply {
	if c.lastDenial != nil && len(c.guard.rules) == 1 {
		return c.lastDenial
	}
	names := make([]string, 0, 8)
	for i := range c.ops {
		if c.ops[i].Denies(&c.results[i]) {
			names = append(names, c.limits[i].rule.shownAs)
		}
	}
	if names = slices.Compact(names); c.lastDenial == nil || !slices.Equal(c.lastDenial.Rules, names) {
		c.lastDenial = tooMany(append([]string(nil), names...), rfc9457.WaitDetail)
	}
	return c.lastDenial
}

// neverAdmitted returns the 429 of a request that no wait would help.
func (c *call) neverAdmitted() *reply {
	var names []string
	detail := rfc9457.TooCostlyDetail
	for _, f := range c.faults {
		if f.limit.rule.DryRun {
			continue
		}
		if names = append(names, f.limit.rule.shownAs); f.limit.Kind == algo.Blocked {
			detail = rfc9457.BlockedDetail // a smaller request would not help either
		}
	}
	return tooMany(slices.Compact(names), detail)
}

func tooMany(rules []string, detail string) *reply {
	return &reply{Stop{Status: http.StatusTooManyRequests, Rules: rules, Detail: detail}, rfc9457.MediaType, rfc9457.Quota(detail, rules)}
}

// customise replaces Weir's own reply with the application's, if that has one.
func (g *Guard) customise(r *reply, wait time.Duration, own bool) *reply {
	if !own && (g.denialBody == nil || r.Status != http.StatusTooManyRequests) {
		return r
	}
	custom := &reply{Stop: Stop{r.Status, slices.Clone(r.Rules), wait, r.Detail}}
	if !own {
		if custom.mediaType, custom.body = g.denialBody(fields.NewDenial(custom.Rules, wait)); custom.mediaType == "" {
			custom.mediaType = http.DetectContentType(custom.body) // or each framework would choose its own
		}
	}
	return custom
}
