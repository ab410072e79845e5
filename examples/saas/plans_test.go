package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// logged is what the program logs from now on.
func logged(t *testing.T) *testkit.Log {
	lines := new(testkit.Log)
	log.SetOutput(lines)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return lines
}

// sell edits the free customer's row.
func (s site) sell(t *testing.T, monthly any) {
	t.Helper()
	_, err := s.plans.ExecContext(t.Context(), "UPDATE plans SET monthly = ? WHERE api_key = 'free-key'", monthly)
	testkit.NoError(t, err)
}

func TestAnEditedPlanAppliesToTheNextRequest(t *testing.T) {
	s, lines := newSite(t), logged(t)
	for _, step := range []struct {
		monthly any
		want    int
	}{
		{"1/month", http.StatusOK}, {"1/month", http.StatusTooManyRequests}, {"2/month", http.StatusOK},
		{"0/month", http.StatusTooManyRequests}, {"plenty", http.StatusServiceUnavailable}, {"-1/month", http.StatusServiceUnavailable},
		{0, http.StatusServiceUnavailable}, {"", http.StatusOK}, {nil, http.StatusOK},
	} {
		s.sell(t, step.monthly)
		if got := s.get(ann, "/api/hello", onFree).Code; got != step.want {
			t.Errorf("with %#v, the status is %d, want %d", step.monthly, got, step.want)
		}
		testkit.Equal(t, "another customer's status", s.get(bob, "/api/hello", onPro).Code, http.StatusOK)
	}
	testkit.Contains(t, s.get(ann, "/usage", onFree).Body.String(), `"monthly":{"limit":"50/month","remaining":46`)
	testkit.Contains(t, lines.String(), "plenty")
}

func TestACustomersEightyPercentIsLoggedOnce(t *testing.T) {
	s, lines := newSite(t), logged(t)
	for call := 1; call <= 55; call++ {
		s.clock.Advance(time.Second)
		s.get(ann, "/api/hello", onFree)
		testkit.Equal(t, "the warnings", strings.Count(lines.String(), "customer=Fern rule=monthly percent=80"), call/40)
	}
	testkit.Lacks(t, lines.String(), "free-key")
}

func TestJobsSpendTheirCustomersQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, lines := siteOn(t, "", time.Second, core.WithMemoryStore()), logged(t)
		s.sell(t, "5/month")
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go s.runTasks(ctx)
		submit := func(prompt string) {
			testkit.Equal(t, "the status", s.post("/api/jobs", "prompt="+prompt, onFree).Code, http.StatusAccepted)
			time.Sleep(10 * time.Second)
		}
		submit("a+b+c")
		testkit.Contains(t, s.get(ann, "/usage", onFree).Body.String(), `"5/month","remaining":3`, `"100/min sliding-counter","remaining":70`)
		submit("a") // the call is the month's third, and its job the fourth
		testkit.Equal(t, "the warnings", strings.Count(lines.String(), "percent=80"), 1)
		submit("a")
		testkit.Contains(t, lines.String(), "a job was denied rule=monthly")
	})
}
