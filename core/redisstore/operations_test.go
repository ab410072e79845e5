package redisstore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func TestSupportFindsATierThatThisInstanceHasNotMet(t *testing.T) {
	t.Parallel()
	deployments(t, func(t *testing.T, connect connector) {
		rules, name := []core.Rule{{
			Name: "plan", Key: keyfunc.APIKey("Key"), Limit: core.FixedWindow(1, time.Hour), Penalty: penalty,
			LimitFor: func(core.Request) core.Limit { return core.TokenBucket(1, time.Hour, 2) },
		}}, freshName()
		instance := func() *core.Guard {
			return core.NewGuard(rules, core.WithStore(redisstore.New(connect(), patient)), name)
		}
		serving, supporting := instance(), instance()
		for range 2 {
			testkit.Equal(t, "admitted", testkit.Admits(serving, 5, testkit.Get(ann, "Key: k")), 2)
			standings, err := instance().Lookup(t.Context(), core.Client{APIKey: "k"})
			testkit.NoError(t, err)
			testkit.Equal(t, "the tier's standing", fmt.Sprint(standings[len(standings)-1].Limit, standings[len(standings)-1].Decision.Allowed), "1/hour burst 2 false")
			testkit.NoError(t, supporting.Unblock(t.Context(), core.Client{APIKey: "k"}))
		}
	})
}

// A call can be late by any amount, so each is held to its slot counted from the start.
func TestTwoInstancesNeverCallAnUpstreamEarly(t *testing.T) {
	t.Parallel()
	const interval = 20 * time.Millisecond
	var mu sync.Mutex
	var arrivals []time.Time
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if arrivals = append(arrivals, time.Now()); r.URL.Path == "/busy" {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer upstream.Close()
	s, name := redistest.Start(t, redistest.Redis), freshName()
	var fleet [2]http.Client
	for i := range fleet {
		fleet[i].Transport = nethttp.Transport(core.NewLimiter(core.LeakyBucket(1, interval, 50), core.WithStore(redisstore.New(s.Client(), patient)), name), nil)
	}
	call := func(instance int, path string) bool {
		resp, err := fleet[instance].Get(upstream.URL + path)
		return err == nil && resp.Body.Close() == nil
	}
	burst := func(notBefore time.Time) {
		arrivals = nil
		testkit.Equal(t, "calls made", testkit.CountParallel(20, func(i int) bool { return call(i%2, "/") }), 20)
		for i, at := range slices.SortedFunc(slices.Values(arrivals), time.Time.Compare) {
			if early := notBefore.Add(time.Duration(i) * interval).Sub(at); early > time.Millisecond {
				t.Errorf("call %d was %v early", i, early)
			}
		}
	}
	burst(time.Now())
	call(0, "/busy")
	burst(arrivals[len(arrivals)-1].Add(time.Second))
}
