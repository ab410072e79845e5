package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func costs(units int) func(core.Request) int { return func(core.Request) int { return units } }

func TestRoomForLessThanARequestIsNotOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := stopped(core.Rule{Name: "tokens", Key: apiKey, Limit: core.Daily(90, nil), Cost: costs(20)})
		d, request := newDesk(t, g), testkit.Get(ann, "Key: k")
		testkit.Admits(g, 3, request)
		testkit.Equal(t, "with 30 left", d.post("lookup", byKey).effects(), "tokens allows")
		testkit.Admits(g, 1, request)
		testkit.Equal(t, "with 10 left", d.post("lookup", byKey).effects(), "tokens mayNotFit")
		testkit.Equal(t, "on a page that has seen no request", newDesk(t, g).post("lookup", byKey).effects(), "tokens mayNotFit")
		testkit.Equal(t, "admitted", testkit.Admits(g, 1, request), 0)
		testkit.Equal(t, "after a denial", d.post("lookup", byKey).effects(), "tokens deniedLately")
		time.Sleep(61 * time.Second)
		testkit.Equal(t, "a minute later", d.post("lookup", byKey).effects(), "tokens mayNotFit")
		testkit.Admits(g, 1, request)
		d.post("unblock", `{"apiKey":"k","rule":"tokens"}`)
		testkit.Equal(t, "admitted", testkit.Admits(g, 1, request), 1)
		testkit.Equal(t, "once cleared", d.post("lookup", byKey).effects(), "tokens allows")
	})
}

func TestCostThatNeverFitsOutlastsUnblocking(t *testing.T) {
	g := stopped(core.Rule{Name: "tokens", Key: apiKey, Limit: core.Daily(10, nil), Cost: costs(20)})
	d := newDesk(t, g)
	testkit.Admits(g, 1, testkit.Get(ann, "Key: k"))
	d.post("unblock", byKey)
	testkit.Equal(t, "denials", fmt.Sprint(d.post("lookup", byKey).Denials[0].Stands), "true")
}

func TestUncheckedRulesDenialIsTracedToItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := core.NewGuard([]core.Rule{
			{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(1, 2*time.Hour)}, {Name: "key", Key: apiKey, Limit: core.SlidingLog(9, time.Hour)},
		})
		d := newDesk(t, g)
		stands := func(client string) bool {
			return strings.Contains(fmt.Sprint(d.post("lookup", client).Denials), "true")
		}
		testkit.Admits(g, 2, testkit.Get(ann, "Key: k"))
		d.post("unblock", byKey)
		testkit.Equal(t, "after the key is unblocked", stands(byKey), true)
		testkit.Equal(t, "for another key", stands(`{"apiKey":"other"}`), false)
		testkit.Equal(t, "at another address", stands(`{"apiKey":"k","address":"203.0.113.9"}`), false)
		time.Sleep(119 * time.Minute)
		testkit.Equal(t, "while the block lasts", stands(byKey), true)
		time.Sleep(2 * time.Minute)
		testkit.Equal(t, "after it", stands(byKey), false)

		testkit.Admits(g, 2, testkit.Get(ann, "Key: k"))
		d.post("unblock", `{"address":"`+ann+`"}`)
		testkit.Equal(t, "after the address is unblocked", stands(byKey), false)
	})
}

func TestFloodOfDenialsLeavesAnUncheckedRuleInDoubt(t *testing.T) {
	once := core.SlidingLog(1, time.Second)
	g := stopped(core.Rule{Name: "ip", Key: keyfunc.IP(), Limit: once}, core.Rule{Name: "key", Key: apiKey, Limit: once})
	d := newDesk(t, g)
	testkit.Equal(t, "at first", fmt.Sprint(d.post("lookup", byKey).Unchecked), "[{ip false}]")
	for i := range 600 {
		testkit.Admits(g, 1, testkit.Get(ann, fmt.Sprint("Key: ", i)))
	}
	testkit.Equal(t, "once denials have been dropped", fmt.Sprint(d.post("lookup", byKey).Unchecked), "[{ip true}]")
}

func TestWhatIsPastedByMistakeIsRefused(t *testing.T) {
	once := core.SlidingLog(1, time.Hour)
	g := stopped(core.Rule{Name: "key", Key: apiKey, Limit: once})
	d := newDesk(t, g, core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email")}))
	for body, advice := range map[string]string{
		`{"apiKey":"sha256:344914c7"}`:          "fingerprint",
		`{"account":"API key sha256:344914c7"}`: "fingerprint",
		`{"apiKey":" bearer k"}`:                "only what follows",
		`{"apiKey":"Key: k"}`:                   "whole header",
		`{"apiKey":"\"k\""}`:                    "quotes",
		`{"account":"account ann"}`:             "without its label",
		`{"account":"a-long-na…"}`:              "shortened",
		`{"user":"42"}`:                         "Give every part of one of these: api-key; ip",
	} {
		for _, action := range []string{"lookup", "unblock"} {
			w := d.send(testkit.Post(ann, "/?action="+action, body, asJSON))
			testkit.Equal(t, body, w.Code, http.StatusBadRequest)
			testkit.Contains(t, w.Body.String(), advice)
		}
	}
	testkit.Admits(g, 1, testkit.Get(ann, "Key: Bearer k"))
	testkit.Equal(t, "a client that does send that", d.post("lookup", `{"apiKey":"Bearer k"}`).effects(), "key denies")

	tokens := stopped(core.Rule{Name: "token", Key: keyfunc.Bearer(), Limit: once})
	testkit.Equal(t, "a bearer token", newDesk(t, tokens).post("lookup", `{"apiKey":"Bearer k"}`).effects(), "token allows")
}

func TestEachUnblockingIsLogged(t *testing.T) {
	log, once := new(testkit.Log), core.SlidingLog(1, time.Hour)
	g := core.NewGuard([]core.Rule{{Name: "a", Key: apiKey, Limit: once}, {Name: "b", Key: apiKey, Limit: once}}, core.WithLogger(log.Logger()))
	d := newDesk(t, g)
	d.post("lookup", `{"apiKey":"test"}`)
	testkit.Equal(t, "after a lookup", log.String(), "")
	d.post("unblock", `{"apiKey":"test"}`)
	d.post("unblock", `{"apiKey":"test","rule":"b"}`)
	testkit.Contains(t, log.String(), `client unblocked" rules="a, b" client="API key sha256:9f86d081" guard=default`, `rules=b client="API key sha256:9f86d081"`)
	testkit.Lacks(t, log.String(), "test")
}

func TestLimitForShowsNoNumberUntilAPlanIsCharged(t *testing.T) {
	g := stopped(core.Rule{Name: "quota", Key: apiKey, Limit: core.SlidingLog(2, time.Hour), LimitFor: func(core.Request) core.Limit { return core.SlidingLog(9, time.Hour) }})
	body := newDesk(t, g).send(testkit.Post(ann, "/?action=lookup", byKey, asJSON)).Body.String()
	testkit.Contains(t, body, `"effect":"unknown"`)
	testkit.Lacks(t, body, `"limit"`, `"remaining"`, `"capacity"`)
}
