package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp/admin"
)

func pageOf(all ...core.Observable) http.Handler {
	return admin.New(func(*http.Request) bool { return true }, all...)
}

func newLogin(opts ...core.Option) *core.Guard {
	config := core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIP: core.SlidingLog(6, time.Hour)}
	return core.NewLoginGuard(config, append(opts, core.WithName("login"))...)
}

func notGreen() chromedp.Action[chromedp.Void] { return matches("#message .good", 0) }

func TestTooFewTokensAreYellowAndCanBeCleared(t *testing.T) {
	api := core.NewGuard([]core.Rule{
		{Name: "tokens", Key: keyfunc.APIKey("Key"), Limit: core.SlidingLog(90, time.Hour), Cost: func(core.Request) int { return 20 }},
	}, core.WithName("api"))
	o, request := newOperator(t, pageOf(api), 1280), testkit.Get(customer, "Key: free-key")
	testkit.Admits(api, 4, request)
	o.lookUp("apiKey", "free-key", "may cost more than is left")
	testkit.Equal(t, "admitted", testkit.Admits(api, 1, request), 0)
	o.lookUp("apiKey", "free-key", "api › tokens denied this client")
	o.do(matches("#message .warn", 1), notGreen(), shows("#standings", "10 of 90"),
		click("[value=unblock]"), shows("#message", "Unblocked"), matches("#message .good", 1))
	testkit.Equal(t, "admitted when green", testkit.Admits(api, 1, request), 1)
}

func TestAccountIsNotGreenWhileItsAddressIsBlocked(t *testing.T) {
	server := redistest.Start(t, redistest.Redis)
	shared := func() *core.Guard {
		return newLogin(core.WithStore(redisstore.New(server.Client(), redisstore.WithTimeout(5*time.Second))))
	}
	here, there := shared(), shared()
	o := newOperator(t, pageOf(here), 1280)
	testkit.Guesses(there, 1, customer, "bob")
	testkit.Guesses(there, 6, customer, "ann")
	o.lookUp("account", "ann", "Blocked by login › pair")
	o.do(click("[value=unblock]"), shows("#message", "one could be in login › ip"), notGreen())

	testkit.Equal(t, "status", testkit.SignIn(here, customer, "ann").Code, http.StatusTooManyRequests)
	o.lookUp("account", "ann", "login › ip denied this client as "+customer)
	o.do(notGreen(), add("address", customer), shows("#message .bad", "Blocked by login › ip"),
		click("[value=unblock]"), shows("#message", "Unblocked"), matches("#message .good", 1))
	testkit.Equal(t, "status when green", testkit.SignIn(there, customer, "ann").Code, http.StatusOK)
}

func TestEachGuardHasItsOwnVerdict(t *testing.T) {
	api := core.NewGuard([]core.Rule{{Name: "backstop", Key: keyfunc.Global(), Limit: core.SlidingLog(1, time.Hour)}}, core.WithName("api"))
	login := newLogin()
	o := newOperator(t, pageOf(api, login), 1280)
	testkit.Admits(api, 1, testkit.Get(neighbour))
	testkit.Guesses(login, 5, customer, "ann")
	o.lookUp("account", "ann", "Blocked by login › pair")
	o.do(add("address", customer), shows("#message .whom", customer), click("[value=unblock]"), shows("#message", "Unblocked "+customer),
		shows("#message .good", "Nothing in login blocks"), shows("#message .bad", "api › backstop"))
	testkit.Equal(t, "status", testkit.SignIn(login, customer, "ann").Code, http.StatusOK)
}

func TestUnblockingFromAListNamesItsClient(t *testing.T) {
	login := newLogin()
	o := newOperator(t, pageOf(newInstance().api, login), 840)
	testkit.Guesses(login, 6, neighbour, "bob")
	o.lookUp("apiKey", "free-key", "Result for API key sha256:")
	o.do(click(".leaders button"), shows("#message .whom", "account bob"), shows("#message", "Unblocked"),
		until(fmt.Sprintf(`new URLSearchParams(new FormData(document.forms[0])) == "account=bob&apiKey=&address=%s"`, neighbour)),
		until(`document.activeElement == message && document.forms[0].getBoundingClientRect().top >= 0 && message.getBoundingClientRect().bottom <= innerHeight`),
		until(`[...standings.rows].every(row => row.offsetHeight < 100) && document.documentElement.scrollWidth <= 840`))
}

func TestFormHasOnlyTheFieldsThatApply(t *testing.T) {
	tenant := keyfunc.Func("tenant", func(r core.Request) (string, error) { return r.Header("Tenant"), nil })
	api := core.NewGuard([]core.Rule{{Name: "seat", Key: keyfunc.Join(tenant, keyfunc.APIKey("Key")), Limit: core.SlidingLog(1, time.Hour)}})
	o := newOperator(t, pageOf(api), 1280)
	testkit.Admits(api, 1, testkit.Get(customer, "Tenant: acme", "Key: k"))
	o.do(until(`[...new FormData(document.forms[0]).keys()] == "apiKey,address,named.tenant"`))
	o.lookUp("apiKey", "sha256:344914c7", "Ask the customer for the key itself")
	o.lookUp("apiKey", "Bearer k", "Give only what follows it")
	o.lookUp("apiKey", "k", "Give every part of one of these: tenant + api-key")
	o.do(matches("[type=password]", 1), click(".field button"), matches("[type=password]", 0),
		add("named.tenant", "acme"), shows("#message", "Blocked by default › seat"))
}

func TestOpenPageFindsAnOutageAndSaysWhatItDoes(t *testing.T) {
	server := redistest.Start(t, redistest.Redis)
	var guards []*core.Guard
	for _, policy := range []redisstore.OutagePolicy{redisstore.LimitLocally, redisstore.FailOpen, redisstore.FailClosed} {
		store := redisstore.New(server.Client(), redisstore.WithOutagePolicy(policy), redisstore.WithTimeout(time.Second))
		guards = append(guards, core.NewGuard([]core.Rule{{Name: "daily", Key: keyfunc.IP(), Limit: core.Daily(10, nil)}},
			core.WithStore(store), core.WithName([]string{"local", "open", "closed"}[len(guards)]), core.WithLogger(new(testkit.Log).Logger())))
	}
	limiter := core.NewLimiter(core.SlidingLog(1, time.Hour), core.WithName("limiter"), core.WithStore(redisstore.New(server.Client())))
	o := newOperator(t, pageOf(guards[0], guards[1], guards[2], limiter), 1280)
	admitted := func() (each string) {
		for _, g := range guards {
			each += fmt.Sprint(testkit.Admits(g, 2, testkit.Get(customer)))
		}
		return each
	}
	testkit.Equal(t, "admitted", admitted(), "222")
	server.Kill()
	o.do(matches(".store.bad", 4), matches(".fault.bad", 4), shows("#guards > :nth-child(1) .outage", "each instance counts on its own"),
		shows("#guards > :nth-child(2) .outage", "let through"), shows("#guards > :nth-child(3) .outage", "refused with a 503"), matches(".backlog", 0))

	testkit.Equal(t, "admitted in the outage", admitted(), "220")
	o.lookUp("address", customer, "The store of local is not answering")
	o.do(notGreen(), shows("#message .warn", "counts on its own"), shows("#message .warn", "let through"), shows("#message .bad", "refused with a 503"),
		shows("#standings tr:nth-child(1)", "6 of 10"), shows("#standings tr:nth-child(2)", "not counted"), until(`!standings.innerText.includes("10 of 10")`),
		matches(".backlog", 2), shows(".backlog", "usage of 1 key"), shows("#notes", "open: This instance has a backlog"))

	server.Restart() // it has forgotten the first requests, and receives the backlog
	o.do(matches("#guards .bad", 0), matches(".backlog", 0), shows(".fault", "An earlier error"))
	o.lookUp("address", customer, "Nothing in closed blocks this client.")
	o.do(matches("#message .good", 3))
	testkit.Equal(t, "rows with the outage's usage", strings.Count(o.text("#standings"), "8 of 10"), 2)
	testkit.Equal(t, "admitted when green", admitted(), "222")
}
