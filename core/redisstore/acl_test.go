package redisstore_test

import (
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestDocumentedUserCanDoWhatWeirNeedsAndNoMore(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/redis.md")
	testkit.NoError(t, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER (\S+) .*>(\S+).*$`).FindStringSubmatch(string(page))
	if line == nil {
		t.Fatal("the page has no ACL SETUSER line")
	}
	check := func(t *testing.T, options redis.UniversalOptions, servers ...*redistest.Server) {
		options.Username, options.Password = line[1], line[2]
		for _, s := range servers {
			s.Do(line[0])
			options.Addrs = append(options.Addrs, s.Addr)
		}
		useEverything(t, redistest.Closing(t, redis.NewUniversalClient(&options)), servers)
		useLeases(t, redistest.Closing(t, redis.NewUniversalClient(&options)))
		for _, s := range servers {
			refusals, err := s.Admin.ACLLog(t.Context(), 100).Result()
			testkit.NoError(t, err)
			for _, refusal := range refusals {
				testkit.Equal(t, "a refused command", refusal.Object, "client|setinfo")
			}
		}
		user := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: servers[0].Addr, Username: line[1], Password: line[2]}))
		for _, refused := range []redis.Cmder{
			user.FlushAll(t.Context()), user.Keys(t.Context(), "*"), user.ClientKillByFilter(t.Context(), "id", "999999"),
			user.ScriptFlush(t.Context()), user.Get(t.Context(), "another:key"),
		} {
			testkit.Contains(t, refused.String(), "NOPERM")
		}
	}
	for _, program := range []string{redistest.Redis, redistest.Valkey} {
		t.Run(program, func(t *testing.T) { check(t, redis.UniversalOptions{DB: 1}, redistest.Start(t, program)) })
	}
	t.Run("cluster", func(t *testing.T) { check(t, redis.UniversalOptions{}, redistest.StartCluster(t)...) })
}

// useEverything makes a store send every command that it has.
func useEverything(t *testing.T, client redis.UniversalClient, servers []*redistest.Server) {
	everywhere := func(command string) {
		for _, s := range servers {
			s.Do(command)
		}
	}
	log := new(testkit.Log)
	opts := []core.Option{core.WithStore(redisstore.New(client, patient)), core.WithLogger(log.Logger())}
	named := func() []core.Option { return append([]core.Option{freshName()}, opts...) }
	for _, tier := range append(conformance.Limits(1, time.Hour), core.Daily(1, nil)) {
		g := core.NewGuard([]core.Rule{{
			Name: "plan", Key: keyfunc.IP(), Limit: core.FixedWindow(9, time.Hour), Penalty: penalty,
			LimitFor: func(core.Request) core.Limit { return tier },
		}}, append(named(), core.WithMaxWait(time.Millisecond))...)
		testkit.Admits(g, 3, testkit.Get(ann))
		lookUp(t, g, core.Client{Address: ann})
		testkit.NoError(t, g.Unblock(t.Context(), core.Client{Address: ann}))
	}
	everywhere("script flush")

	// A success refunds the address, also from behind a later guess.
	for _, limit := range conformance.Limits(5, time.Hour) {
		if limit.Algorithm() == core.LeakyBucket(1, time.Hour, 1).Algorithm() {
			continue // a login has no queue
		}
		g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIP: limit, Penalty: penalty}, named()...)
		testkit.Serve(g, testkit.Attempt(ann, "a"), func(_ http.ResponseWriter, r *http.Request) {
			testkit.Guesses(g, 1, ann, "b")
			core.Succeeded(r.Context())
		})
		testkit.NoError(t, g.Unblock(t.Context(), core.Client{Address: ann, Account: "b"}))
		testkit.Guesses(g, 1, ann, "b")
		lookUp(t, g, core.Client{Account: "b"})
		testkit.NoError(t, g.Unblock(t.Context(), core.Client{Account: "b"}))
	}

	// A quota's final cost is sent with a mark.
	reservation, err := core.NewLimiter(core.Daily(9, nil), named()...).Reserve(t.Context(), "k", 1)
	testkit.NoError(t, err)
	testkit.NoError(t, reservation.Settle(t.Context(), 2))

	// A log is trimmed once its first entry is out of the window, while its last is not.
	l := core.NewLimiter(core.SlidingLog(100, 100*time.Millisecond), named()...)
	for range 15 {
		allow(t, l, "k")
		time.Sleep(10 * time.Millisecond)
	}
	testkit.NoError(t, l.Reset(t.Context(), "k"))
	testkit.Lacks(t, log.String(), "level=WARN", "level=ERROR")

	everywhere("config set maxmemory 1")
	testkit.Equal(t, "a full server is an outage", allow(t, l, "k").Degraded, true)
	everywhere("config set maxmemory 0")
	awaitRedis(t, l)
}
