package nethttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func abilities(w http.ResponseWriter) string {
	_, flushes := w.(http.Flusher)
	_, hijacks := w.(http.Hijacker)
	return fmt.Sprint(flushes, hijacks, http.NewResponseController(w).SetWriteDeadline(time.Time{}))
}

func TestWrappedWriterCanDoWhatTheRealOneCan(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		results := make(chan core.Result, 1)
		guarded := nethttp.Middleware(core.NewGuard([]core.Rule{{Name: "a", Key: keyfunc.IP(), Limit: core.SlidingLog(9, time.Hour), Settle: func(r core.Result) int {
			results <- r
			return 0
		}}}))
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(original http.ResponseWriter, r *http.Request) {
			guarded(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				testkit.Equal(t, "the abilities", abilities(w), abilities(original))
				w.WriteHeader(http.StatusEarlyHints)
				_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("copied"))
				_, _ = io.WriteString(w, "!")
			})).ServeHTTP(original, r)
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		resp, err := server.Client().Get(server.URL)
		testkit.NoError(t, err)
		testkit.Equal(t, "the result", <-results, core.Result{Status: http.StatusOK, Bytes: 7, Cost: 1})
		_ = resp.Body.Close()
		server.Close()
	}
}

func TestWriterIsLeftAloneWithoutSettle(t *testing.T) {
	original := httptest.NewRecorder()
	nethttp.Limit(core.InFlight(1), keyfunc.IP())(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, fmt.Sprint(w == http.ResponseWriter(original)))
	})).ServeHTTP(original, testkit.Get("203.0.113.7"))
	testkit.Equal(t, "the writer is the original", original.Body.String(), "true")
}

func TestOnlyAResponseThatATimeoutReplacesIsA503(t *testing.T) {
	for timeout, want := range map[time.Duration]int{time.Second: http.StatusServiceUnavailable, time.Hour: http.StatusCreated} {
		synctest.Test(t, func(t *testing.T) {
			statuses := make(chan int, 1)
			guarded := nethttp.Middleware(core.NewGuard([]core.Rule{{Name: "a", Key: keyfunc.IP(), Limit: core.SlidingLog(9, time.Hour), Settle: func(r core.Result) int {
				statuses <- r.Status
				return 0
			}}}))(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusCreated)
				time.Sleep(2 * time.Minute)
			}))
			w := httptest.NewRecorder()
			http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
				defer cancel()
				guarded.ServeHTTP(w, r.WithContext(ctx))
			}), timeout, "").ServeHTTP(w, testkit.Get("203.0.113.7"))
			testkit.Equal(t, "the status that is sent", w.Code, want)
			testkit.Equal(t, "the status that is settled", <-statuses, want)
		})
	}
}
