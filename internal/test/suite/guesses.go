package suite

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func (s *site) penalizingLogin() *core.Guard {
	return core.NewLoginGuard(core.Login{
		IP: behindProxy, Account: keyfunc.Account("email"), Penalty: core.Penalty{Block: time.Hour, Max: time.Hour, Forgive: time.Hour},
	}, core.WithClock(s.clock.Now))
}

// checkEach begins an attempt for each of the query's guesses, written as "ann:wrong,bob:right", and
// answers with those that were checked. check runs while a password is being checked.
func (s *site) checkEach(g *core.Guard, check func()) func(Exchange) {
	return func(x Exchange) {
		checked := 0
		for guess := range strings.SplitSeq(x.FormValue("guesses"), ",") {
			account, password, _ := strings.Cut(guess, ":")
			a, err := x.Begin(g, account)
			if err != nil || !a.Allowed {
				x.SetHeader("Retry-After", fmt.Sprint(a.RetryAfter.Seconds()))
				continue
			}
			checked++
			check()
			if password == "right" {
				x.Succeeded()
			}
		}
		x.Send(http.StatusOK, fmt.Sprint(checked))
	}
}

// inEachPlace runs a test with Begin behind the login's middleware, behind another guard, and behind none.
func inEachPlace(run func(s *site, login *core.Guard, guards ...*core.Guard)) func(*site) {
	return func(s *site) {
		login := s.penalizingLogin()
		run(s, login, login, login)
		run(s, s.penalizingLogin(), s.guard(behindProxy, perMinute(999)))
		run(s, s.penalizingLogin())
	}
}

// checked sends a request n times, and counts the passwords that are checked.
func (s *site) checked(n int, query string) (total int) {
	s.Helper()
	for range n {
		var count int
		_, _ = fmt.Sscan(s.get("/?"+query).body, &count) // the middleware's denial has none
		total += count
	}
	return total
}

var guesses = []test{
	{"Begin charges one try for a guess, and Succeeded reaches it", inEachPlace(func(s *site, login *core.Guard, guards ...*core.Guard) {
		s.serveRoutes(get("/", s.checkEach(login, func() {}), guards...))
		testkit.Equal(s, "right logins", s.checked(20, "email=ann&guesses=ann:right"), 20)
		testkit.Equal(s, "right logins under another name", s.checked(20, "email=ann&guesses=user1:right"), 20)
		testkit.Equal(s, "wrong ones", s.checked(9, "email=ann&guesses=ANN:wrong"), 5)
		testkit.Equal(s, "the wait", s.get("/?email=ann&guesses=ann:right").header.Get("Retry-After"), "3600")
	})},
	{"each further Begin is a new attempt", inEachPlace(func(s *site, login *core.Guard, guards ...*core.Guard) {
		s.serveRoutes(get("/", s.checkEach(login, func() {}), guards...))
		testkit.Equal(s, "guesses", s.checked(1, "email=ann&guesses="+strings.Repeat("ann:wrong,", 99)+"ann:wrong"), 5)
	})},
	{"success at one account clears no guess at another", inEachPlace(func(s *site, login *core.Guard, guards ...*core.Guard) {
		s.serveRoutes(get("/", s.checkEach(login, func() {}), guards...))
		testkit.Equal(s, "after the guess", s.checked(5, "email=ann&guesses=ann:wrong,eve:right")+s.checked(9, "email=ann&guesses=ann:wrong"), 10)
		testkit.Equal(s, "before it", s.checked(5, "email=bob&guesses=eve:right,bob:wrong")+s.checked(9, "email=bob&guesses=bob:wrong"), 10)
	})},
	{"Succeeded after a Begin that failed reaches no earlier guess", inEachPlace(func(s *site, login *core.Guard, guards ...*core.Guard) {
		s.serveRoutes(get("/", func(x Exchange) {
			s.checkEach(login, func() {})(x)
			x.Succeeded()
		}, guards...))
		testkit.Equal(s, "guesses", s.checked(9, "email=ann&guesses=ann:wrong,"), 5)
	})},
	{"a denial that running attempts could undo says a second, and earns no strike", inEachPlace(func(s *site, login *core.Guard, guards ...*core.Guard) {
		const right = "/?email=ann&guesses=ann:right"
		verified, waits := make(chan struct{}), make(chan string, 8)
		s.serveRoutes(get("/", s.checkEach(login, func() { <-verified }), guards...))
		var logins sync.WaitGroup
		for range 8 {
			logins.Go(func() { waits <- s.get(right).header.Get("Retry-After") })
		}
		told := fmt.Sprint(<-waits, <-waits, <-waits)
		close(verified)
		logins.Wait()
		testkit.Equal(s, "the three waits", told, "111")
		testkit.Equal(s, "afterwards", s.get(right).body, "1")
	})},
	{"a block is told as it is while an attempt runs", func(s *site) {
		login := core.NewLoginGuard(core.Login{
			IP: behindProxy, Account: keyfunc.Account("email"), PerIP: core.SlidingLog(1, time.Hour),
			Penalty: core.Penalty{Block: 2 * time.Hour, Max: 2 * time.Hour, Forgive: time.Hour},
		}, core.WithClock(s.clock.Now))
		s.serveRoutes(get("/", func(x Exchange) {
			s.clock.Advance(time.Minute) // too long for checking a password, so the next denial is a strike
			struck := s.get("/?email=bob").header.Get("Retry-After")
			s.clock.Advance(-time.Second)
			x.Send(http.StatusOK, struck+" "+s.get("/?email=bob").header.Get("Retry-After"))
		}, login))
		testkit.Contains(s, s.get("/?email=ann").body, "7200 720")
	}},
	{"a flood limit in front of a login counts its denials, and a quota does not", func(s *site) {
		login, flood := s.penalizingLogin(), s.guardOf([]core.Rule{byAddress("flood", perMinute(20)), byAddress("calls", monthly(99))})
		s.serve(App{Use: []*core.Guard{flood}, Routes: []Route{get("/middleware", hello, login), get("/", s.checkEach(login, func() {}))}})
		testkit.Equal(s, "served", s.served(8, "/middleware?email=ann"), 5)
		s.awaitUsed(flood, "flood 8, calls 5")
		testkit.Equal(s, "checked", s.checked(3, "guesses=ann:wrong"), 0)
		s.awaitUsed(flood, "flood 11, calls 8") // Begin's denial refunds nothing
	}},
	{"success in a batch clears no earlier guess", func(s *site) {
		accounts, checked := []string{"ann", "eve"}, make(chan string, 99)
		login := core.NewLoginGuard(core.Login{IP: behindProxy, Account: keyfunc.Func("path", func(r core.Request) (string, error) { return r.Path(), nil })})
		s.serveRoutes(get("/ann", func(Exchange) { checked <- "ann" }, login), get("/eve", func(x Exchange) { x.Succeeded() }, login), get("/", func(x Exchange) {
			for _, account := range accounts {
				x.Reroute("/" + account)
			}
		}))
		s.served(9, "/")
		testkit.Equal(s, "guesses", len(checked), 5)
	}},
}
