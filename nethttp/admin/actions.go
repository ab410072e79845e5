package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/rfc9457"
)

const maxBody = 64 << 10

// act needs JSON as well as the same origin: a form on another site cannot send
// it, even from a browser that hides its origin. A lookup is a POST too, to keep
// API keys out of URLs and access logs.
func (h *handler) act(w http.ResponseWriter, r *http.Request, action string) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case h.origins.Check(r) != nil:
		fail(w, http.StatusForbidden, "Requests from other sites are refused.")
	case mediaType != "application/json":
		fail(w, http.StatusUnsupportedMediaType, "The body must be application/json.")
	case action != "lookup" && action != "unblock":
		fail(w, http.StatusBadRequest, "The action must be lookup or unblock.")
	default:
		h.actOnClient(w, r, action == "unblock")
	}
}

// query is a POST's body. Guard, Rule and Key narrow it.
type query struct {
	core.Client
	Guard string `json:"guard"`
	Rule  string `json:"rule"`
	Key   string `json:"shownKey"`
}

func (q *query) covers(rule, key string) bool {
	return (q.Rule == "" || strings.EqualFold(q.Rule, rule)) && (q.Key == "" || q.Key == key)
}

func (h *handler) actOnClient(w http.ResponseWriter, r *http.Request, unblock bool) {
	var q query
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	body.DisallowUnknownFields()
	if err := body.Decode(&q); err != nil {
		fail(w, http.StatusBadRequest, "The body must be a client in JSON, of at most 64 KiB: "+err.Error())
		return
	}
	if q.Key != "" && q.Rule == "" {
		fail(w, http.StatusBadRequest, "A shownKey needs its rule.")
		return
	}
	found, err := h.actOnGuards(r.Context(), q, unblock)
	switch {
	case err == nil:
		reply(w, found)
	case !errors.As(err, new(guardError)):
		fail(w, http.StatusBadRequest, detailOf(err))
	default: // a problem, with what the other guards have answered as further members
		w.Header().Set("Content-Type", rfc9457.MediaType)
		w.WriteHeader(http.StatusServiceUnavailable)
		_ = json.NewEncoder(w).Encode(struct {
			Title  string `json:"title"`
			Status int    `json:"status"`
			Detail string `json:"detail"`
			report
		}{http.StatusText(http.StatusServiceUnavailable), http.StatusServiceUnavailable, detailOf(err), found})
	}
}

// guardError is the failure of a guard's store, or of a rule's Plan.
type guardError struct{ error }

func detailOf(err error) string { return strings.ReplaceAll(err.Error(), "weir: ", "") }

// actOnGuards goes through every guard, so that one's outage does not keep a client
// blocked by another. It fails with core.ErrNoRule only if all do.
func (h *handler) actOnGuards(ctx context.Context, q query, unblock bool) (found report, failure error) {
	if strings.TrimSpace(q.Address) != "" && !keys.ParseClientAddress(q.Address).IsValid() {
		return found, fmt.Errorf("%.64q is not an IP address", q.Address)
	}
	found, anyRule := newReport(), false
	var lookups []lookup
	for _, m := range h.monitors {
		if guard, ok := m.Observable.(*core.Guard); ok && (q.Guard == "" || q.Guard == m.name) {
			lookups = append(lookups, lookUp(ctx, m, guard, q.Client))
		}
	}
	if err := checkPasted(q.Client, lookups); err != nil {
		return found, err
	}
	for _, l := range lookups {
		found.add(l, q)
		err := l.err
		if unblock {
			err = q.unblock(ctx, l)
		}
		if errors.Is(err, core.ErrNoRule) {
			continue
		}
		anyRule = true
		if err != nil && failure == nil {
			failure = guardError{err}
		}
	}
	if !anyRule && (unblock || len(found.Standings) == 0) { // a Global rule denies even those whom no other rule finds
		return found, fmt.Errorf("%w%s", core.ErrNoRule, found.needs())
	}
	return found, failure
}

// lookup is what one guard says of a client, and of its Global keys.
type lookup struct {
	*monitor
	guard       *core.Guard
	status      core.Status
	own, global []core.Standing
	err         error
	// devicesFree says that none of the account's trusted devices is blocked or challenged.
	devicesFree bool
}

func lookUp(ctx context.Context, m *monitor, guard *core.Guard, client core.Client) lookup {
	own, err := guard.Lookup(ctx, client)
	global, globalErr := guard.LookupGlobal(ctx)
	l := lookup{monitor: m, guard: guard, status: guard.Status(), own: own, global: global, err: cmp.Or(globalErr, err)}
	if l.status.Login && client.Address != "" && slices.ContainsFunc(own, isUnder("devices")) {
		client.Address = "" // nobody can type a device, and only the account alone lists them
		all, err := guard.Lookup(ctx, client)
		l.devicesFree = err == nil && !slices.ContainsFunc(all, isUnder("device"))
	}
	return l
}

func isUnder(rule string) func(core.Standing) bool {
	return func(s core.Standing) bool { return s.Rule == rule }
}

// unblock also forgets the denials that it has answered, so that they warn no longer.
func (q *query) unblock(ctx context.Context, l lookup) (err error) {
	switch {
	case q.Rule == "":
		err = l.guard.Unblock(ctx, q.Client)
	case l.err != nil:
		err = l.err
	default:
		err = q.unblockRule(ctx, l.guard, l.own)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.own {
		keepsQuota := q.Rule == "" && s.Limit.Algorithm() == "calendar" && !l.status.Login
		if q.covers(s.Rule, s.Key) && !keepsQuota {
			l.latest.answer(s.Rule, s.Key)
		}
	}
	return nil
}

func (q *query) unblockRule(ctx context.Context, guard *core.Guard, standings []core.Standing) error {
	client, err := q.narrow(ctx, guard, standings)
	if err != nil {
		return err
	}
	return guard.UnblockRules(ctx, client, q.Rule)
}

// narrow drops each part of the client that q.Key can do without. One rule may
// find several keys, such as an API key and an address, and the others must stay.
func (q *query) narrow(ctx context.Context, guard *core.Guard, standings []core.Standing) (core.Client, error) {
	c := q.Client
	wanted := func(s core.Standing) bool { return q.covers(s.Rule, s.Key) }
	other := func(s core.Standing) bool { return strings.EqualFold(s.Rule, q.Rule) && !wanted(s) }
	if q.Key != "" && !slices.ContainsFunc(standings, wanted) {
		return c, core.ErrNoRule
	}
	if !slices.ContainsFunc(standings, other) {
		return c, nil
	}
	for _, drop := range []func(){
		func() { c.Address = "" }, func() { c.APIKey = "" }, func() { c.Account = "" }, func() { c.Device = "" },
		func() { c.User = "" }, func() { c.Route = "" }, func() { c.Named = nil },
	} {
		before := c
		drop()
		if fewer, err := guard.Lookup(ctx, c); err != nil && !errors.Is(err, core.ErrNoRule) {
			return c, err
		} else if !slices.ContainsFunc(fewer, wanted) {
			c = before
		}
	}
	return c, nil
}
