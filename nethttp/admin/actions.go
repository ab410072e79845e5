package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-go/weir/core"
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
	if err != nil {
		status := http.StatusBadRequest
		if errors.Is(err, core.ErrUnavailable) {
			status = http.StatusServiceUnavailable
		}
		fail(w, status, strings.TrimPrefix(err.Error(), "weir: "))
		return
	}
	reply(w, found)
}

// actOnGuards goes through every guard, so that one's outage does not keep a client
// blocked by another. It fails with core.ErrNoRule only if all do.
func (h *handler) actOnGuards(ctx context.Context, q query, unblock bool) (found report, failure error) {
	found, missing := report{[]standingView{}, []uncheckedRule{}, []denialView{}}, core.ErrNoRule
	for _, m := range h.monitors {
		guard, ok := m.Observable.(*core.Guard)
		if !ok || q.Guard != "" && q.Guard != m.name {
			continue
		}
		own, err := guard.Lookup(ctx, q.Client)
		global, globalErr := guard.LookupGlobal(ctx)
		found.add(m, q, own, global)
		switch {
		case !unblock:
			err = cmp.Or(globalErr, err)
		case q.Rule == "":
			err = guard.Unblock(ctx, q.Client)
		case err == nil:
			err = q.unblockRule(ctx, guard, own)
		}
		if !errors.Is(err, core.ErrNoRule) {
			missing, failure = nil, cmp.Or(failure, err)
		}
	}
	if !unblock && len(found.Standings) > 0 { // a Global rule denies even those whom no other rule finds
		missing = nil
	}
	return found, cmp.Or(failure, missing)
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
		if fewer, err := guard.Lookup(ctx, c); errors.Is(err, core.ErrUnavailable) {
			return c, err
		} else if !slices.ContainsFunc(fewer, wanted) {
			c = before
		}
	}
	return c, nil
}
