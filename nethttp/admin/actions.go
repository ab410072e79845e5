package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"strings"

	"github.com/weir-go/weir/core"
)

const maxBody = 64 << 10

// act needs JSON as well as the same origin: a form on another site cannot send
// it, even from a browser that hides its origin. A lookup is a POST too, to keep
// API keys out of URLs and access logs.
func (h *handler) act(w http.ResponseWriter, r *http.Request, action string) {
	switch mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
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

func (h *handler) actOnClient(w http.ResponseWriter, r *http.Request, unblock bool) {
	var client core.Client
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	body.DisallowUnknownFields()
	if err := body.Decode(&client); err != nil {
		fail(w, http.StatusBadRequest, "The body must be a client in JSON, of at most 64 KiB: "+err.Error())
		return
	}
	standings, err := h.standings(r.Context(), client, unblock)
	if err != nil {
		status := http.StatusBadRequest
		if errors.Is(err, core.ErrUnavailable) {
			status = http.StatusServiceUnavailable
		}
		fail(w, status, strings.TrimPrefix(err.Error(), "weir: "))
		return
	}
	reply(w, "standings", standings)
}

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
}

// standings goes through every guard, so that one's outage does not keep a client
// blocked by another. It fails with core.ErrNoRule only if all do.
func (h *handler) standings(ctx context.Context, client core.Client, unblock bool) (views []standingView, failure error) {
	views, missing := []standingView{}, core.ErrNoRule
	for _, m := range h.monitors {
		guard, ok := m.Observable.(*core.Guard)
		if !ok {
			continue
		}
		standings, err := guard.Lookup(ctx, client)
		if unblock {
			err = guard.Unblock(ctx, client)
		}
		if !errors.Is(err, core.ErrNoRule) {
			missing, failure = nil, cmp.Or(failure, err)
		}
		for _, s := range standings {
			d := s.Decision
			views = append(views, standingView{m.name, s.Rule, s.DryRun, s.Key, s.Limit, !d.Allowed, d.Remaining, d.Limit, d.RetryAfter.Seconds(), d.Degraded})
		}
	}
	return views, cmp.Or(failure, missing)
}
