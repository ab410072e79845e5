package core_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/core"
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
