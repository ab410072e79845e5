package fields_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/fields"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/rfc9457"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/nethttp"
)

type written map[string]string

func (f written) Get(name string) string { return f[name] }

func (f written) Add(name, value string) { f[name] += value }

func (f written) Set(names, values []string) {
	for i, name := range names {
		if f[name] = values[i]; values[i] == "" {
			delete(f, name)
		}
	}
}

func format(t *testing.T, forms ...headers.Form) fields.Format {
	t.Helper()
	var faults problems.List
	f := fields.NewFormat(&faults, forms)
	testkit.Equal(t, "problems", len(faults), 0)
	return f
}

// quota describes the first of its policies, which are two unless they are given.
func quota(f fields.Format, remaining int, policies ...*fields.Policy) *fields.Quota {
	if policies == nil {
		policies = []*fields.Policy{f.NewPolicy("login", window(5, time.Minute)), f.NewPolicy("day", window(900, 24*time.Hour))}
	}
	return &fields.Quota{Policies: policies, Policy: policies[0], Limit: 5, Remaining: remaining, Reset: 11100 * time.Millisecond, Horizon: 11100 * time.Millisecond, UnixNano: 1000e9}
}

func window(n int64, per time.Duration) algo.Spec {
	return algo.Spec{Kind: algo.FixedWindow, N: n, Per: int64(per)}
}

func allow(r headers.Response, f fields.Format, policies ...*fields.Policy) {
	const remaining = 2
	f.Allow(r, quota(f, remaining, policies...), false, new(fields.Scratch))
}

func TestEachForm(t *testing.T) {
	const named, numbered = `"login";q=5;w=60, "day";q=900;w=86400`, "5;w=60, 900;w=86400"
	for _, c := range []struct {
		forms []headers.Form
		want  written
	}{
		{nil, written{}},
		{[]headers.Form{headers.Draft11}, written{"Ratelimit": `"login";r=2;t=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft12}, written{"Ratelimit": `"login";a=2;w=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft12, headers.Draft11}, written{"Ratelimit": `"login";r=2;t=12;a=2;w=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft7}, written{"Ratelimit": "limit=5, remaining=2, reset=12", "Ratelimit-Policy": numbered}},
		{[]headers.Form{headers.Draft6}, written{"Ratelimit-Limit": "5", "Ratelimit-Remaining": "2", "Ratelimit-Reset": "12", "Ratelimit-Policy": numbered}},
		{[]headers.Form{headers.XRateLimit}, written{"X-Ratelimit-Limit": "5", "X-Ratelimit-Remaining": "2", "X-Ratelimit-Reset": "12"}},
		{[]headers.Form{headers.GitHub}, written{
			"X-Ratelimit-Limit": "5", "X-Ratelimit-Remaining": "2", "X-Ratelimit-Used": "3", "X-Ratelimit-Reset": "1012", "X-Ratelimit-Resource": "login",
		}},
	} {
		got := written{}
		allow(got, format(t, c.forms...))
		if !maps.Equal(got, c.want) {
			t.Errorf("%v wrote %q, want %q", c.forms, got, c.want)
		}
	}
}

func TestPolicyIsAValidStructuredField(t *testing.T) {
	f := format(t, headers.Draft11)
	for want, policy := range map[string]*fields.Policy{
		`"a \"b\" \\";q=1;w=1`: f.NewPolicy(`a "b" \`, window(1, time.Second)),
		`"fast";q=4;w=1`:       f.NewPolicy("fast", window(2, 500*time.Millisecond)),
		`"odd";q=4;w=2`:        f.NewPolicy("odd", window(3, 1500*time.Millisecond)),
	} {
		got := written{}
		allow(got, f, policy)
		testkit.Equal(t, "the policy", got["Ratelimit-Policy"], want)
	}
	f, got := format(t, headers.Draft7), written{}
	allow(got, f, f.NewPolicy("minute", window(5, time.Minute)), f.NewPolicy("hour", window(5, time.Hour)))
	testkit.Equal(t, "equal quotas in draft 7", got["Ratelimit-Policy"], "5;w=60")
}

func TestEqualQuotasKeepThePolicyDescribed(t *testing.T) {
	for _, form := range []headers.Form{headers.Draft6, headers.Draft7} {
		f, scratch := format(t, form), new(fields.Scratch)
		q := quota(f, 1, f.NewPolicy("second", window(2, time.Second)), f.NewPolicy("day", window(9, 24*time.Hour)), f.NewPolicy("minute", window(2, time.Minute)))
		for i, want := range []string{"2;w=1, 9;w=86400", "2;w=1, 9;w=86400", "9;w=86400, 2;w=60"} {
			got := written{}
			q.Policy = q.Policies[i]
			f.Allow(got, q, false, scratch)
			testkit.Equal(t, "the policy", got["Ratelimit-Policy"], want)
		}
	}
}

func TestDenialReplacesAnOuterQuota(t *testing.T) {
	got := written{}
	allow(got, format(t, headers.Draft11, headers.GitHub))
	format(t).Deny(got, &fields.Quota{}, rfc9457.MediaType, new(fields.Scratch))
	if want := (written{"Retry-After": "1", "Cache-Control": "no-store", "Content-Type": rfc9457.MediaType}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNewFormatNamesEveryProblem(t *testing.T) {
	var faults problems.List
	fields.NewFormat(&faults, []headers.Form{headers.Draft7, headers.Draft12, headers.GitHub, headers.XRateLimit, 99})
	testkit.Contains(t, strings.Join(faults, "\n"), "RateLimit-Policy", "X-RateLimit-Reset", "Form(99)")
}

func TestReusedScratchLeavesEarlierResponsesAlone(t *testing.T) {
	f, scratch, responses := format(t, headers.Draft11), new(fields.Scratch), make([]nethttp.Header, 1000)
	for i := range responses {
		responses[i] = nethttp.Header{}
		f.Allow(responses[i], quota(f, i), false, scratch)
		http.Header(responses[i]).Add("RateLimit", "another")
	}
	for i, r := range responses {
		testkit.Equal(t, "the fields", fmt.Sprint(r), fmt.Sprintf(`map[Ratelimit:["login";r=%d;t=12 another] Ratelimit-Policy:["login";q=5;w=60, "day";q=900;w=86400]]`, i))
	}
}

func TestInFlightPolicy(t *testing.T) {
	for form, want := range map[headers.Form][2]string{
		headers.Draft11: {`"jobs";q=5;qu="concurrent-requests"`, `"jobs";q=5;qu="concurrent-requests", "rate";q=5;w=60`},
		headers.Draft7:  {"", "5;w=60"},
	} {
		f := format(t, form)
		slots, rate := f.NewPolicy("jobs", algo.Spec{Kind: algo.InFlight, N: 5}), f.NewPolicy("rate", window(5, time.Minute))
		for i, policies := range [][]*fields.Policy{{slots}, {slots, rate}} {
			got := written{}
			allow(got, f, policies...)
			testkit.Equal(t, "the policy", got["Ratelimit-Policy"], want[i])
		}
	}
}

// allowEvery lists a rule for each amount left, under a name that reads like parameters.
func allowEvery(r headers.Response, f fields.Format, left ...int64) {
	q := quota(f, int(slices.Min(left)))
	for i, n := range left {
		policy := f.NewPolicy(fmt.Sprintf(`%d", r=0;t=99 \`, i), window(5, time.Minute))
		q.Items = append(q.Items, fields.Item{Policy: policy, Remaining: n, Horizon: time.Duration(10+i) * time.Second})
	}
	f.Allow(r, q, false, new(fields.Scratch))
}

func TestEveryRuleBesideOtherForms(t *testing.T) {
	got := written{}
	allowEvery(got, format(t, headers.EveryRule, headers.Draft11, headers.Draft12, headers.XRateLimit), 4, 2)
	testkit.Equal(t, "RateLimit", got["Ratelimit"], `"0\", r=0;t=99 \\";r=4;t=10;a=4;w=10, "1\", r=0;t=99 \\";r=2;t=11;a=2;w=11`)
	testkit.Equal(t, "X-RateLimit-Remaining", got["X-Ratelimit-Remaining"], "2")
	for _, forms := range [][]headers.Form{{headers.EveryRule}, {headers.EveryRule, headers.Draft7}} {
		var faults problems.List
		fields.NewFormat(&faults, forms)
		testkit.Contains(t, strings.Join(faults, "\n"), "EveryRule needs Draft11 or Draft12")
	}
}
