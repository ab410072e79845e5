package login_test

import (
	"fmt"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestFloodOfAccountsKeepsToTheCapAndSparesABlockedOwnersList(t *testing.T) {
	const maxKeys = 100
	g := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email"), PerIP: core.Unlimited(), PerAccount: core.Unlimited()},
		core.WithMaxKeys(maxKeys), core.WithLogger(new(testkit.Log).Logger()))
	testkit.Guesses(g, 6, ann, "ann")
	for i := range 20 * maxKeys {
		testkit.Guesses(g, 1, ann, fmt.Sprint("user", i))
	}
	testkit.Equal(t, "the pairs and the lists are within the cap", g.Status().Keys <= 2*maxKeys, true)
	testkit.Equal(t, "guesses before Unblock", testkit.Guesses(g, 1, ann, "ann"), 0)
	testkit.NoError(t, g.Unblock(t.Context(), core.Client{Account: "ann"}))
	testkit.Equal(t, "guesses after it", testkit.Guesses(g, 6, ann, "ann"), 5)
}
