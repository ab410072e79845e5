package core_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// isWrong checks that a limit explains itself, is never written down, and is refused wherever it is declared.
func isWrong(t *testing.T, limit core.Limit, causes ...string) {
	t.Helper()
	testkit.Contains(t, fmt.Sprint(limit.Validate()), causes...)
	if text, err := limit.MarshalText(); err == nil {
		t.Errorf("%v is marshaled as %q", limit, text)
	}
	if value, err := limit.Value(); err == nil {
		t.Errorf("%v is written to a column as %v", limit, value)
	}
	if parsed, err := core.ParseLimit(limit.String()); err == nil {
		t.Errorf("%v reads back as %v", limit, parsed)
	}
	rule := core.Rule{Name: "wrong", Key: keyfunc.IP(), Limit: limit}
	parent := core.NewGuard([]core.Rule{{Name: "right", Key: keyfunc.IP(), Limit: core.Unlimited()}})
	for argument, declare := range map[string]func(){
		"the limit":        func() { core.NewLimiter(limit) },
		`("wrong"): Limit`: func() { core.NewGuard([]core.Rule{rule}) },
		`"wrong"`:          func() { parent.With(rule) },
		"PerAccount":       func() { core.NewLoginGuard(core.Login{IP: keyfunc.IP(), PerAccount: limit}) },
	} {
		testkit.Panics(t, declare, append(causes, argument)...)
	}
}

func TestWrongLimitFromAFunctionNeverPanicsOrAdmits(t *testing.T) {
	for limit, want := range map[core.Limit]int{
		core.TokenBucket(0, time.Minute, 0): http.StatusTooManyRequests,
		core.Weekly(0, time.Monday, nil):    http.StatusTooManyRequests,
		core.FromRate(0, 1):                 http.StatusTooManyRequests,
		core.TokenBucket(5, time.Minute, 0): http.StatusInternalServerError,
		core.Monthly(5, 32, nil):            http.StatusInternalServerError,
	} {
		rules := []core.Rule{{Name: "plan", Key: keyfunc.IP(), Limit: core.Unlimited(), LimitFor: func(core.Request) core.Limit { return limit }}}
		login := core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIPFor: func(netip.Addr) core.Limit { return limit }}
		log := new(testkit.Log)
		for _, g := range []*core.Guard{core.NewGuard(rules, core.WithLogger(log.Logger())), core.NewLoginGuard(login, core.WithLogger(log.Logger()))} {
			testkit.Equal(t, fmt.Sprint("the status under ", limit), testkit.Send(g, testkit.Attempt("203.0.113.7", "ann")).Code, want)
		}
		if want == http.StatusInternalServerError {
			testkit.Contains(t, log.String(), "rule=plan", "rule=ip", limit.String())
		}
	}
}

func TestMakingARightLimitDoesNotAllocate(t *testing.T) {
	berlin := zone("Europe/Berlin")
	allocs := testing.AllocsPerRun(100, func() {
		for _, limit := range [...]core.Limit{core.TokenBucket(5, time.Second, 5), core.InFlight(5), core.Monthly(5, 15, berlin), {}} {
			if err := limit.Validate(); err != nil {
				t.Fatal(err)
			}
		}
	})
	testkit.Equal(t, "allocations", allocs, 0)
}
