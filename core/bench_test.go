package core_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func BenchmarkAllowOnAKnownKey(b *testing.B) {
	run := func(name string, allow func(key string) bool) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !allow("203.0.113.7") {
					b.Fatal("denied")
				}
			}
		})
	}
	l := core.NewLimiter(core.TokenBucket(1000, time.Second, 1e9))
	run("weir", func(key string) bool {
		d, _ := l.Allow(context.Background(), key)
		return d.Allowed
	})
	var mu sync.Mutex
	limiters := map[string]*rate.Limiter{"203.0.113.7": rate.NewLimiter(1000, 1e9)}
	run("x-time-rate in a locked map", func(key string) bool {
		mu.Lock()
		limiter := limiters[key]
		mu.Unlock()
		return limiter.Allow()
	})
}

// The guard's cost is the second figure less the first.
func BenchmarkSmallJSONLogin(b *testing.B) {
	const login = `{"email":"ann@example.com","password":"correct horse battery staple"}`
	decode := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var credentials struct{ Email, Password string }
		if err := json.NewDecoder(r.Body).Decode(&credentials); err != nil {
			b.Fatal(err)
		}
	})
	run := func(name string, handler http.Handler) {
		b.Run(name, func(b *testing.B) {
			r, w, text := testkit.Post(ann, "/", login, "Content-Type: application/json"), httptest.NewRecorder(), new(strings.Reader)
			body := io.NopCloser(text)
			b.ReportAllocs()
			for b.Loop() {
				text.Reset(login)
				r.Body = body
				handler.ServeHTTP(w, r)
			}
			testkit.Equal(b, "the status", w.Code, http.StatusOK)
		})
	}
	run("decoded", decode)
	counter := core.SlidingCounter(1e9, time.Hour)
	run("guarded and decoded", nethttp.Middleware(core.NewLoginGuard(core.Login{
		IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerPair: core.SlidingLog(1e9, time.Millisecond), PerIP: counter, PerAccount: counter,
	}))(decode))
}
