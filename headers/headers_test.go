package headers_test

import (
	"fmt"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/testkit"
	"github.com/weir-go/weir/nethttp"
)

type fields map[string]string

func (f fields) Get(name string) string { return f[name] }

func (f fields) Set(names, values []string) {
	for i, name := range names {
		if f[name] = values[i]; values[i] == "" {
			delete(f, name)
		}
	}
}

var (
	policies = []headers.Policy{{Name: "login", Quota: 5, Window: time.Minute}, {Name: "day", Quota: 900, Window: 24 * time.Hour}}
	quota    = headers.Quota{Limit: 5, Remaining: 2, Reset: 11100 * time.Millisecond, UnixNano: 1000e9}
)

func format(t *testing.T, policies []headers.Policy, forms ...headers.Form) *headers.Format {
	t.Helper()
	f, err := headers.NewFormat(forms, policies)
	testkit.NoError(t, err)
	return f
}

func TestEachForm(t *testing.T) {
	const named, numbered = `"login";q=5;w=60, "day";q=900;w=86400`, "5;w=60, 900;w=86400"
	for _, c := range []struct {
		forms []headers.Form
		want  fields
	}{
		{nil, fields{}},
		{[]headers.Form{headers.Draft11}, fields{"Ratelimit": `"login";r=2;t=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft12}, fields{"Ratelimit": `"login";a=2;w=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft12, headers.Draft11}, fields{"Ratelimit": `"login";r=2;t=12;a=2;w=12`, "Ratelimit-Policy": named}},
		{[]headers.Form{headers.Draft7}, fields{"Ratelimit": "limit=5, remaining=2, reset=12", "Ratelimit-Policy": numbered}},
		{[]headers.Form{headers.Draft6}, fields{"Ratelimit-Limit": "5", "Ratelimit-Remaining": "2", "Ratelimit-Reset": "12", "Ratelimit-Policy": numbered}},
		{[]headers.Form{headers.XRateLimit}, fields{"X-Ratelimit-Limit": "5", "X-Ratelimit-Remaining": "2", "X-Ratelimit-Reset": "12"}},
		{[]headers.Form{headers.GitHub}, fields{
			"X-Ratelimit-Limit": "5", "X-Ratelimit-Remaining": "2", "X-Ratelimit-Used": "3", "X-Ratelimit-Reset": "1012", "X-Ratelimit-Resource": "login",
		}},
	} {
		f, got := format(t, policies, c.forms...), fields{}
		looser := quota
		looser.Remaining++
		for _, q := range []headers.Quota{looser, quota, looser} { // as three nested guards would
			f.Allow(got, q, nil)
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%v wrote %q, want %q", c.forms, got, c.want)
		}
	}
}

func TestPolicyIsAValidStructuredField(t *testing.T) {
	for want, policy := range map[string]headers.Policy{
		`"a \"b\" \\";q=1;w=1`: {Name: `a "b" \`, Quota: 1, Window: time.Second},
		`"fast";q=4;w=1`:       {Name: "fast", Quota: 2, Window: 500 * time.Millisecond},
		`"odd";q=4;w=2`:        {Name: "odd", Quota: 3, Window: 1500 * time.Millisecond},
	} {
		got := fields{}
		format(t, []headers.Policy{policy}, headers.Draft11).Allow(got, quota, nil)
		testkit.Equal(t, "the policy", got["Ratelimit-Policy"], want)
	}
	got := fields{}
	format(t, append(policies[:1:1], headers.Policy{Name: "twin", Quota: 5, Window: time.Hour}), headers.Draft7).Allow(got, quota, nil)
	testkit.Equal(t, "equal quotas in draft 7", got["Ratelimit-Policy"], "5;w=60")
}

func TestDenialReplacesAnOuterQuota(t *testing.T) {
	got := fields{}
	format(t, policies, headers.Draft11, headers.GitHub).Allow(got, quota, nil)
	format(t, policies).Deny(got, headers.Quota{}, headers.ProblemJSON, nil)
	if want := (fields{"Retry-After": "1", "Cache-Control": "no-store", "Content-Type": headers.ProblemJSON}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDenialWaitsForAnOuterQuotaThatIsUsedUp(t *testing.T) {
	usedUp := quota
	usedUp.Remaining = 0
	for _, form := range []headers.Form{headers.Draft11, headers.Draft12, headers.Draft7, headers.Draft6, headers.GitHub, headers.XRateLimit} {
		got, inner := fields{}, headers.Quota{Reset: time.Second, UnixNano: quota.UnixNano}
		format(t, policies, form).Allow(got, usedUp, nil)
		want := maps.Clone(got)
		maps.Copy(want, fields{"Retry-After": "12", "Cache-Control": "no-store", "Content-Type": headers.ProblemJSON})
		testkit.Equal(t, "Wait", headers.Wait(got, inner), 12*time.Second)
		if format(t, policies, headers.Draft11).Deny(got, inner, headers.ProblemJSON, nil); !maps.Equal(got, want) {
			t.Errorf("%v: got %q, want %q", form, got, want)
		}
	}
}

func TestTighterQuotaReplacesOneInAnotherForm(t *testing.T) {
	got, looser := fields{}, quota
	looser.Remaining++
	format(t, policies, headers.Draft11).Allow(got, looser, nil)
	format(t, policies, headers.XRateLimit).Allow(got, quota, nil)
	format(t, policies, headers.Draft6).Allow(got, looser, nil)
	if want := (fields{"X-Ratelimit-Limit": "5", "X-Ratelimit-Remaining": "2", "X-Ratelimit-Reset": "12"}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNewFormatNamesEveryProblem(t *testing.T) {
	_, err := headers.NewFormat([]headers.Form{headers.Draft7, headers.Draft12, headers.GitHub, headers.XRateLimit, 99}, []headers.Policy{{Name: "\n"}})
	if err == nil {
		t.Fatal("no error")
	}
	testkit.Contains(t, err.Error(), "RateLimit-Policy", "X-RateLimit-Reset", "Form(99)", "printable", "window")
}

func TestReusedScratchLeavesEarlierResponsesAlone(t *testing.T) {
	f, scratch, responses := format(t, policies, headers.Draft11), new(headers.Scratch), make([]nethttp.Header, 1000)
	for i := range responses {
		responses[i] = nethttp.Header{}
		f.Allow(responses[i], headers.Quota{Remaining: i}, scratch)
		http.Header(responses[i]).Add("RateLimit", "another")
	}
	for i, r := range responses {
		testkit.Equal(t, "the fields", fmt.Sprint(r), fmt.Sprintf(`map[Ratelimit:["login";r=%d;t=0 another] Ratelimit-Policy:["login";q=5;w=60, "day";q=900;w=86400]]`, i))
	}
}
