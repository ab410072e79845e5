package main

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/testkit"
)

// start runs the program on a file, and returns a way to call it as a customer, and its end.
func start(t *testing.T, file string) (call func(method, path, prompt string) *http.Response, stop func()) {
	addr, ended := testkit.FreeAddress(t), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- run(ctx, addr, file+".plans", file, "", "password", time.Millisecond) }()
	call = func(method, path, prompt string) (resp *http.Response) {
		testkit.Eventually(t, 30*time.Second, "an answer", func() bool {
			r, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+path+"?prompt="+url.QueryEscape(prompt), nil)
			testkit.NoError(t, err)
			r.Header.Set("X-API-Key", "pro-key")
			resp, err = http.DefaultClient.Do(r) //nolint:bodyclose // the caller does
			return err == nil
		})
		return resp
	}
	return call, func() {
		cancel()
		testkit.NoError(t, <-ended)
	}
}

func TestRestartKeepsTheUsageOfAStreamThatOutlastedTheShutdown(t *testing.T) {
	file := filepath.Join(t.TempDir(), "saas.db")
	call, stop := start(t, file) //nolint:bodyclose // start returns no response
	stream := call(http.MethodPost, "/api/complete", strings.Repeat("word ", 600))
	defer stream.Body.Close()
	for received, lines := 0, bufio.NewScanner(stream.Body); received < 8 && lines.Scan(); {
		received += strings.Count(lines.Text(), "word")
	}
	stop()

	call, stop = start(t, file) //nolint:bodyclose // start returns no response
	defer stop()
	resp := call(http.MethodGet, "/usage", "")
	defer resp.Body.Close()
	var usage map[string]struct{ Remaining int }
	testkit.NoError(t, json.NewDecoder(resp.Body).Decode(&usage))
	testkit.Equal(t, "requests left this month", usage["monthly"].Remaining, 100_000-1)
	if used := 10_000 - usage["tokens"].Remaining; used < 60 {
		t.Errorf("%d tokens were billed for eight words, where the estimate is 20", used)
	}
}
