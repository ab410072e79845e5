package main

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/weir-go/weir/core"
)

// task is a prompt that is completed in the background.
type task struct{ apiKey, prompt string }

func (s service) submit(w http.ResponseWriter, r *http.Request) {
	t := task{r.Header.Get("X-API-Key"), r.FormValue("prompt")}
	if t.apiKey == "" {
		writeError(w, http.StatusUnauthorized, "A job needs an API key.", nil)
		return
	}
	select {
	case s.tasks <- t:
		w.WriteHeader(http.StatusAccepted)
	default:
		writeError(w, http.StatusServiceUnavailable, "Too many jobs are waiting. This request is free.", nil)
	}
}

// runTasks works until ctx ends.
func (s service) runTasks(ctx context.Context) {
	for {
		select {
		case t := <-s.tasks:
			if err := s.runTask(ctx, t); err != nil {
				slog.Error("a job has failed", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// runTask spends the same counts as the customer's calls to /api/complete.
func (s service) runTask(ctx context.Context, t task) error {
	job, err := s.completions.Reserve(ctx, core.Client{APIKey: t.apiKey}, core.Costs{"tokens": estimate})
	if err != nil {
		return err
	}
	if !job.Allowed {
		slog.Info("a job was denied", "rule", job.Rule, "retry_after", job.RetryAfter)
		return nil
	}
	defer job.Release(ctx) //nolint:errcheck // the store reports its own failures

	words := len(strings.Fields(t.prompt))
	if !work(ctx, time.Duration(words)*s.step) {
		return ctx.Err()
	}
	return job.Settle(ctx, core.Costs{"tokens": tokensPerWord * words})
}
