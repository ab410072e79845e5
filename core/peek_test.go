package core_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestPeekFailsOnlyWhereARequestWould(t *testing.T) {
	down := errors.New("down")
	broken := keyfunc.Func("tenant", func(core.Request) (string, error) { return "", down })
	api := core.NewGuard([]core.Rule{
		{Name: "trial", Key: broken, Limit: core.SlidingLog(1, time.Hour), DryRun: true},
		{Name: "free", Key: broken, Limit: core.Unlimited()},
		hourlyByIP("quota", 9),
	}, core.WithSkip(func(r core.Request) bool { return r.Header("Staff") != "" }))
	events, r := testkit.Observe(api), testkit.AsRequest(testkit.Get(ann))
	standings, err := api.Peek(r)
	testkit.NoError(t, err)
	testkit.Equal(t, "the standings", fmt.Sprintln(len(standings), standings[0].Rule, standings[1].Rule, standings[1].Key), "2 free quota "+ann+"\n")

	route := api.With(core.Rule{Name: "tenant", Key: broken, Limit: core.SlidingLog(1, time.Hour)})
	_, err = route.Peek(r)
	testkit.Equal(t, "the key's error is wrapped", errors.Is(err, down), true)
	standings, err = route.Peek(testkit.AsRequest(testkit.Get(ann, "Staff: yes")))
	testkit.NoError(t, err)
	testkit.Equal(t, "a skipped request's standings", len(standings), 0)
	_, err = api.Peek(core.Request{})
	testkit.Contains(t, fmt.Sprint(err), "zero Request")
	testkit.Equal(t, "the events", events.Tally(), "")
}

func TestPeekFailsOnATierThatARequestCannotUse(t *testing.T) {
	rule := settlingRule(core.AsReported)
	rule.LimitFor = func(core.Request) core.Limit { return core.InFlight(1) }
	g := core.NewGuard([]core.Rule{rule}, core.WithLogger(new(testkit.Log).Logger()))
	testkit.Equal(t, "the request's status", testkit.Send(g, testkit.Get(ann)).Code, http.StatusInternalServerError)
	_, err := g.Peek(testkit.AsRequest(testkit.Get(ann)))
	testkit.Contains(t, fmt.Sprint(err), "InFlight")
}
