package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

var annsAccount = core.Client{Account: "ann"}

func (f fleet) login() *core.Guard {
	return core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), Penalty: penalty},
		append(f.options(), core.WithLogger(new(testkit.Log).Logger()))...)
}

func (f fleet) lists() (names []string) {
	for _, key := range keysOn(f.T, f.server) {
		if strings.HasSuffix(key, ":api:pair:members") {
			names = append(names, key)
		}
	}
	return names
}

func lookUp(t *testing.T, g *core.Guard, client core.Client) string {
	standings, err := g.Lookup(t.Context(), client)
	testkit.NoError(t, err)
	return fmt.Sprint(standings)
}

func TestUnblockingAnAccountForgetsWhatAnOutageWouldUse(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	g := f.login()
	testkit.Guesses(f.login(), 5, ann, "ann")
	testkit.Equal(t, "guesses after another instance's", testkit.Guesses(g, 1, ann, "ann"), 0)
	f.server.Do("config set maxmemory 1")
	testkit.Equal(t, "guesses counted in memory", testkit.Guesses(g, 6, bob, "ann"), 5)
	f.server.Kill()
	testkit.Equal(t, "pairs shown in an outage", strings.Count(lookUp(t, g, annsAccount), "pair"), 2)

	f.server.Restart()
	testkit.Eventually(t, 30*time.Second, "the outage to end", func() bool { return g.Unblock(t.Context(), annsAccount) == nil })
	f.server.Kill()
	testkit.Equal(t, "guesses in the next outage", testkit.Guesses(g, 6, ann, "ann")+testkit.Guesses(g, 6, bob, "ann"), 10)
}

func TestAccountsListOutlivesItsPairsAndGoesWithTheLast(t *testing.T) {
	f := newFleet(t)
	g := f.login()
	testkit.SignIn(g, ann, "ann")
	testkit.Equal(t, "lists after a success", len(f.lists()), 0)
	testkit.Guesses(g, 6, ann, "ann")
	testkit.Guesses(g, 1, bob, "ann")
	life := f.server.Admin.PTTL(t.Context(), f.lists()[0]).Val()
	testkit.Equal(t, "its life", life.Round(time.Minute), penalty.Block+penalty.Forgive)
	testkit.NoError(t, g.Unblock(t.Context(), annsAccount))
	testkit.Equal(t, "lists after Unblock", len(f.lists()), 0)
}

func TestListThatIsDamagedOrForbiddenDeniesNobody(t *testing.T) {
	f := newFleet(t)
	g := f.login()
	testkit.Guesses(g, 1, ann, "ann")
	f.server.Do("set " + f.lists()[0] + " junk")
	testkit.Equal(t, "guesses", testkit.Guesses(g, 6, ann, "ann"), 4)
	testkit.Contains(t, lookUp(t, g, annsAccount), "pair")

	f.server.Do("acl setuser default -@sortedset")
	testkit.SignIn(g, bob, "ann")
	testkit.Equal(t, "guesses without sorted sets", testkit.Guesses(g, 6, bob, "ann"), 5)
	testkit.Equal(t, "degraded", g.Status().Degraded, false)
}

func TestUnblockingAnAccountEndsItsPairsFloodAtOnce(t *testing.T) {
	f := newFleet(t)
	g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerAccount: core.Unlimited()}, f.options()...)
	testkit.Guesses(g, 5, ann, "ann")
	f.flood(func() bool { return testkit.Guesses(g, 1, ann, "ann") > 0 })
	testkit.NoError(t, g.Unblock(t.Context(), annsAccount))
	testkit.Equal(t, "guesses", testkit.Guesses(g, 5, ann, "ann"), 5)
}

func TestTrustedDeviceResetsFailuresInARowDuringAnOutage(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	g := core.NewLoginGuard(core.Login{
		IP: keyfunc.IP(), Account: keyfunc.Account("email"), InARow: core.SlidingLog(2, time.Hour), DeviceSecrets: [][]byte{testkit.Secret("a")},
	}, append(f.options(), core.WithLogger(new(testkit.Log).Logger()))...)
	cookie := testkit.Cookie(testkit.SignIn(g, ann, "ann"))
	f.server.Kill()
	testkit.Equal(t, "guesses", testkit.Guesses(g, 3, bob, "ann"), 2)
	testkit.SignIn(g, ann, "ann", cookie)
	testkit.Equal(t, "guesses after the owner's success", testkit.Guesses(g, 3, bob, "ann"), 2)
}
