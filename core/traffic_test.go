package core_test

import (
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestTrafficIsDeniedAsTheModelPredicts(t *testing.T) {
	testkit.Slow(t)
	traffic := conformance.Traffic()
	for _, want := range conformance.Predict(traffic) {
		t.Run(want.Limit.String(), func(t *testing.T) {
			testkit.Equal(t, "some clients are denied, and some are not", want.Clients > 0 && want.Clients < conformance.TrafficClients, true)
			clock := new(testkit.Clock)
			l, g := core.NewLimiter(want.Limit, core.WithClock(clock.Now)), perIP(want.Limit, core.WithClock(clock.Now))
			for i, a := range traffic {
				clock.Set(a.At)
				byLimiter, byGuard := allowed(t, l, a.Client), testkit.Admits(g, 1, testkit.Get(a.Client)) == 1
				if byLimiter != want.Admitted[i] || byGuard != want.Admitted[i] {
					t.Fatalf("request %d, %v: the limiter says %v, the guard %v, and the model %v", i, a, byLimiter, byGuard, want.Admitted[i])
				}
			}
		})
	}
}
