package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

const ann, bob, onFree, onPro = "203.0.113.7", "203.0.113.8", "X-API-Key: free-key", "X-API-Key: pro-key"

type site struct {
	http.Handler
	service
	plans plans
	clock *testkit.Clock
}

func newSite(t *testing.T, opts ...core.Option) site {
	geocoder, clock := httptest.NewServer(http.HandlerFunc(hello)), new(testkit.Clock)
	t.Cleanup(geocoder.Close)
	s := siteOn(t, geocoder.URL, time.Millisecond, append(opts, testkit.WithStoreClock(clock.Now))...)
	s.clock = clock
	return s
}

func siteOn(t *testing.T, geocoderURL string, step time.Duration, opts ...core.Option) site {
	table, err := openPlans(t.Context(), filepath.Join(t.TempDir(), "plans.db"))
	testkit.NoError(t, err)
	t.Cleanup(func() { _ = table.Close() })
	s := service{newLimits(table, opts...), "right", geocoderURL, step, make(chan task, 1)}
	return site{Handler: s.routes(), service: s, plans: table}
}

func (s site) send(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func (s site) get(peer, path string, header ...string) *httptest.ResponseRecorder {
	r := testkit.Get(peer, header...)
	r.URL.Path = path
	return s.send(r)
}

var deniedBy = regexp.MustCompile(`\["(\w+)"\]`)

// untilDenied says how many calls were served, and which rule then denied one.
func untilDenied(call func(i int) *httptest.ResponseRecorder) string {
	for i := range 2000 {
		if w := call(i); w.Code == http.StatusTooManyRequests {
			return fmt.Sprint(i, " ", deniedBy.FindStringSubmatch(w.Body.String())[1])
		}
	}
	return "never"
}

func TestEachLimitOfTheAPI(t *testing.T) {
	type response = *httptest.ResponseRecorder
	for want, call := range map[string]func(s site, i int) response{
		"5 requests":   func(s site, _ int) response { return s.get(ann, "/api/hello", onFree) },
		"100 requests": func(s site, _ int) response { return s.get(ann, "/api/hello", onPro) },
		"200 ip":       func(s site, i int) response { return s.get(ann, "/api/hello", fmt.Sprint("X-API-Key: ", i)) },
		"50 monthly": func(s site, _ int) response {
			s.clock.Advance(time.Second)
			return s.get(ann, "/api/hello", onFree)
		},
		"1000 backstop": func(s site, i int) response { return s.get(fmt.Sprintf("2001:db8:%x::1", i), "/api/hello") },
	} {
		s := newSite(t)
		testkit.Equal(t, "the calls", untilDenied(func(i int) response { return call(s, i) }), want)
		testkit.Contains(t, s.get(ann, "/metrics").Body.String(), `weir_requests_total{guard="api",outcome="allowed"} `+strings.Fields(want)[0]+"\n")
		if want == "50 monthly" {
			testkit.Contains(t, s.get(ann, "/metrics").Body.String(), `outcome="dry_run_denied",rule="hourly"} 31`)
		}
	}
}

func (s site) post(path, body, key string) *httptest.ResponseRecorder {
	return s.send(testkit.Post(ann, path, body, key, "Content-Type: application/x-www-form-urlencoded"))
}

func TestCompletionsAreChargedTheirTokensUnlessTheyFail(t *testing.T) {
	s := newSite(t)
	testkit.Equal(t, "a crash's status", s.post("/api/complete", "prompt=crash", onFree).Code, http.StatusBadGateway)
	complete := func(int) *httptest.ResponseRecorder { return s.post("/api/complete", "prompt=a+b+c+d+e+f", onFree) }
	testkit.Equal(t, "the calls", untilDenied(complete), "2 tokens")
	denied := complete(0)
	testkit.Contains(t, denied.Body.String(), `"request_id":"`+denied.Header().Get("X-Request-Id")+`"`)
	testkit.Contains(t, denied.Header().Get("RateLimit"), `"tokens";r=0`, `"requests";r=3`)
	testkit.Contains(t, s.get(ann, "/usage", onFree).Body.String(), `"monthly":{"limit":"50/month","remaining":48`, `"reports":{"limit":"1 in-flight queue 2","remaining":1`)
	testkit.Contains(t, s.get(ann, "/usage", onPro).Body.String(), `"100000/month from day 15"`)
	testkit.Equal(t, "an unpaid customer's calls", untilDenied(func(int) *httptest.ResponseRecorder { return s.get(ann, "/api/hello", "X-API-Key: unpaid-key") }), "0 monthly")
}

func TestReportsWaitForASlotInsideTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := siteOn(t, "", 100*time.Millisecond, core.WithMemoryStore()), time.Now()
		report := func(int) bool { return s.post("/api/report", "", onPro).Code == http.StatusOK }
		testkit.Equal(t, "reports", testkit.CountParallel(40, report), 3+10)
		testkit.Equal(t, "their time, at 3 s each and three at once", time.Since(start), 15*time.Second)
		testkit.Contains(t, s.get(ann, "/usage", onPro).Body.String(), `"remaining":99987`)
	})
}

func driveLoginAndGeocoder(t *testing.T, a, b site) {
	signIn := func(s site, password string) *httptest.ResponseRecorder {
		return s.send(testkit.Post(bob, "/login", "email=ann@example.com&password="+password, "Content-Type: application/x-www-form-urlencoded"))
	}
	testkit.Equal(t, "the guesses", untilDenied(func(i int) *httptest.ResponseRecorder { return signIn([]site{a, b}[i%2], "wrong") }), "5 login")
	unblock := testkit.Post(ann, "/admin?action=unblock", `{"account":"ann@example.com","address":"`+bob+`"}`, "Content-Type: application/json")
	testkit.Equal(t, "a stranger's status", a.send(unblock).Code, http.StatusUnauthorized)
	unblock.SetBasicAuth("operator", "right")
	testkit.Equal(t, "the operator's status", a.send(unblock).Code, http.StatusOK)
	testkit.Equal(t, "the owner's status", signIn(b, "right").Code, http.StatusOK)

	start := time.Now()
	testkit.Equal(t, "geocoded", testkit.CountParallel(4, func(int) bool { return a.get(ann, "/api/geocode", onPro).Code == http.StatusOK }), 4)
	if took := time.Since(start); took < 300*time.Millisecond {
		t.Errorf("four calls at ten a second took %v", took)
	}
}

func TestLoginAndGeocoderInMemory(t *testing.T) {
	s := newSite(t)
	driveLoginAndGeocoder(t, s, s)
}

func TestTwoInstancesOnRedis(t *testing.T) {
	server := redistest.Start(t, redistest.Redis)
	instance := func() site {
		return newSite(t, core.WithStore(redisstore.New(server.Client(), redisstore.WithTimeout(time.Minute))))
	}
	driveLoginAndGeocoder(t, instance(), instance())
}
