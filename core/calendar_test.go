package core_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func zone(name string) *time.Location {
	loc, err := time.LoadLocation(name)
	if err != nil {
		panic(err)
	}
	return loc
}

func TestCalendarLimitsAreEqualByTheirZonesName(t *testing.T) {
	berlin := core.Monthly(5, 15, zone("Europe/Berlin"))
	testkit.Equal(t, "loaded again", core.Monthly(5, 15, zone("Europe/Berlin")), berlin)
	testkit.Equal(t, "nil", core.Daily(5, nil), core.Daily(5, time.UTC))
	for _, other := range []core.Limit{core.Monthly(6, 15, zone("Europe/Berlin")), core.Monthly(5, 16, zone("Europe/Berlin")), core.Monthly(5, 15, zone("Europe/Paris")), core.Daily(5, zone("Europe/Berlin"))} {
		testkit.Equal(t, "equal to "+other.String(), other == berlin, false)
	}
}

func TestCalendarConstructorsNameEveryWrongArgument(t *testing.T) {
	isWrong(t, core.Monthly(0, 32, time.Local), "core.Monthly", "n must", "day must", "Local")
	isWrong(t, core.Weekly(-1, 7, time.Local), "core.Weekly", "n must", "day must", "Local")
	isWrong(t, core.Monthly(1, 0, nil), "day must")
	isWrong(t, core.Daily(1e15, nil), "core.Daily", "999999999999999")
	isWrong(t, core.Daily(1, time.FixedZone("office", 3600)), `"office" does not load`)
	isWrong(t, core.Daily(1, time.FixedZone("", 3600)), "does not load")
	isWrong(t, core.Daily(1, time.FixedZone("CET", 3600)), "is not the one")
}

func TestOnlyACalendarsPolicyHasNoWindow(t *testing.T) {
	only := func(limit core.Limit) []core.Rule {
		return []core.Rule{{Name: "only", Key: keyfunc.Global(), Limit: limit}}
	}
	month := core.Rule{Name: "month", Key: keyfunc.Global(), Limit: core.Monthly(1e15-1, 1, nil)}
	minute := core.Rule{Name: "minute", Key: keyfunc.Global(), Limit: core.FixedWindow(5, time.Minute)}
	for _, c := range []struct {
		form          headers.Form
		rules         []core.Rule
		policy, limit string
	}{
		{headers.Draft11, []core.Rule{month}, `"month";q=999999999999999`, `"month";r=999999999999998;t=2678400`},
		{headers.Draft11, []core.Rule{month, minute}, `"month";q=999999999999999, "minute";q=5;w=60`, `"minute";r=4;t=60`},
		{headers.Draft11, only(core.Weekly(5, time.Monday, nil)), `"only";q=5`, `"only";r=4;t=345600`},
		{headers.Draft11, only(core.WindowFromFirstUse(5, 7*time.Hour)), `"only";q=5;w=25200`, `"only";r=4;t=25200`},
		{headers.Draft11, only(core.TokenBucket(1e12, time.Millisecond, 1e12)), `"only";q=999999999999999;w=1`, `"only";r=999999999999;t=1`},
		{headers.Draft7, []core.Rule{month}, "", "limit=999999999999999, remaining=999999999999998, reset=2678400"},
		{headers.Draft7, []core.Rule{month, minute}, "5;w=60", "limit=5, remaining=4, reset=60"},
	} {
		g := core.NewGuard(c.rules, core.WithClock(new(testkit.Clock).Now), core.WithHeaders(c.form))
		h := testkit.Send(g, testkit.Get("203.0.113.7")).Header()
		testkit.Equal(t, "RateLimit-Policy", h.Get("RateLimit-Policy"), c.policy)
		testkit.Equal(t, "RateLimit", h.Get("RateLimit"), c.limit)
	}
}
