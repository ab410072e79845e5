package core_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// The conformance suite has the other limits. A queue sleeps, which its clock cannot follow.
func TestClientThatObeysAQueuesFieldsGetsItsRate(t *testing.T) {
	for _, paces := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g := core.NewGuard([]core.Rule{{Name: "api", Key: keyfunc.IP(), Limit: core.LeakyBucket(7, 10*time.Second, 7)}})
			admitted := 0
			for start := time.Now(); time.Since(start) < 100*time.Second; admitted++ {
				w := testkit.Send(g, testkit.Get("203.0.113.7"))
				testkit.Equal(t, "the status", w.Code, http.StatusOK)
				var left, seconds time.Duration
				_, err := fmt.Sscanf(w.Header().Get("RateLimit"), `"api";r=%d;t=%d`, &left, &seconds)
				if testkit.NoError(t, err); paces || left == 0 {
					time.Sleep(seconds * time.Second / (left + 1))
				}
			}
			if admitted < 63 {
				t.Errorf("a client got %d of 70 (pacing: %t)", admitted, paces)
			}
		})
	}
}
