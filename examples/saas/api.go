package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/nethttp"
)

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

const tokensPerWord = 10

// complete stands in for a language model: it streams its prompt back.
func (s service) complete(w http.ResponseWriter, r *http.Request) {
	prompt := r.FormValue("prompt")
	if prompt == "crash" {
		writeError(w, http.StatusBadGateway, "The model has crashed. This request is free.", nil)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i, word := range strings.Fields(prompt) {
		core.SetCost(r.Context(), "tokens", tokensPerWord*(i+1))
		fmt.Fprintf(w, "data: %s\n\n", word)
		if http.NewResponseController(w).Flush() != nil || !work(r.Context(), s.step) {
			return
		}
	}
}

func (s service) report(w http.ResponseWriter, r *http.Request) {
	if work(r.Context(), 30*s.step) {
		fmt.Fprintln(w, "your report")
	}
}

// work reports whether ctx has lasted that long.
func work(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (s service) usage(w http.ResponseWriter, r *http.Request) {
	type usage struct {
		Limit     core.Limit `json:"limit"`
		Remaining int        `json:"remaining"`
		ResetsIn  int        `json:"resets_in_seconds"`
	}
	byRule := map[string]usage{}
	for _, guard := range []*core.Guard{s.completions, s.reports} {
		standings, err := guard.Peek(nethttp.Request(r))
		if err != nil {
			writeError(w, http.StatusServiceUnavailable, "Usage is not available now.", nil)
			return
		}
		for _, st := range standings {
			if !st.DryRun && st.Rule != "ip" && st.Rule != "backstop" { // those are no part of a plan
				byRule[st.Rule] = usage{st.Limit, st.Decision.Remaining, int(st.Decision.ResetAfter.Round(time.Second).Seconds())}
			}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(byRule)
}

func refuse(w http.ResponseWriter, _ *http.Request, stop core.Stop) {
	writeError(w, stop.Status, stop.Detail, stop.Rules)
}

func writeError(w http.ResponseWriter, status int, message string, limits []string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Error     string   `json:"error"`
		Limits    []string `json:"limits,omitempty"`
		RequestID string   `json:"request_id"`
	}{message, limits, w.Header().Get("X-Request-Id")})
}

func withRequestID(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", rand.Text())
		next.ServeHTTP(w, r)
	}
}
