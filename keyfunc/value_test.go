package keyfunc_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

type orgKey struct{}

func TestValueIsFoundByItsNameAndNotAsAUser(t *testing.T) {
	org := keyfunc.Value("org", orgKey{})
	of := func(peer string, id int) *http.Request {
		return testkit.Get(peer).WithContext(context.WithValue(t.Context(), orgKey{}, id))
	}
	testkit.Equal(t, "one key for one organisation", sameKey(t, org, of(ann, 42), of(bob, 42)), true)
	testkit.Equal(t, "one key for two", sameKey(t, org, of(ann, 42), of(ann, 43)), false)
	testkit.Equal(t, "one key for two addresses without one", sameKey(t, org, testkit.Get(ann), testkit.Get(bob)), false)

	g := once(org).With(core.Rule{Name: "user", Key: keyfunc.User(userKey{}), Limit: core.SlidingLog(9, time.Hour)})
	testkit.Send(g, of(ann, 42))
	testkit.NoError(t, g.Unblock(t.Context(), core.Client{User: "42"}))
	testkit.Equal(t, "admitted after unblocking user 42", testkit.Admits(g, 2, of(ann, 42)), 0)
	testkit.NoError(t, g.Unblock(t.Context(), core.Client{Named: map[string]string{"org": "42"}}))
	testkit.Equal(t, "admitted after unblocking the organisation", testkit.Admits(g, 2, of(ann, 42)), 1)
	testkit.Panics(t, func() { keyfunc.Value[any]("", nil) }, "keyfunc.Value has 2 problems", "name", "nil")
}

func TestMethodCountsReadsAndWritesApart(t *testing.T) {
	g, get, post := once(keyfunc.Join(keyfunc.IP(), keyfunc.Method())), testkit.Get(ann), testkit.Post(ann, "/", "")
	events := testkit.Observe(g)
	testkit.Equal(t, "admitted", testkit.Admits(g, 2, get)+testkit.Admits(g, 2, post), 2)
	testkit.Equal(t, "the denied key", events.Last().Key, ann+" + method POST")
	testkit.NoError(t, g.Unblock(t.Context(), core.Client{Address: ann, Named: map[string]string{"method": " post"}}))
	testkit.Equal(t, "reads", testkit.Admits(g, 2, get), 0)
	testkit.Equal(t, "writes", testkit.Admits(g, 2, post), 1)
}

func TestUnregisteredMethodsShareOneKey(t *testing.T) {
	g := once(keyfunc.Join(keyfunc.IP(), keyfunc.Method()))
	admits := func(methods ...string) (admitted int) {
		for _, method := range methods {
			r := testkit.Get(ann)
			r.Method = method
			admitted += testkit.Admits(g, 1, r)
		}
		return admitted
	}
	testkit.Equal(t, "registered methods", admits("GET", "get", "PROPFIND", "QUERY"), 3)
	testkit.Equal(t, "invented ones", admits("A", "B", "GETS", "OTHER"), 1)
	testkit.NoError(t, g.Unblock(t.Context(), core.Client{Address: ann, Named: map[string]string{"method": "purge"}}))
	testkit.Equal(t, "after Unblock", admits("A", "B"), 1)
}

func TestDifferentUserKeysAreRefused(t *testing.T) {
	user, org := keyfunc.User(userKey{}), keyfunc.User(orgKey{})
	for name, c := range map[string]struct {
		keys    []core.Key
		refused bool
	}{
		"two keys":            {[]core.Key{keyfunc.IP(), user, org}, true},
		"within other keys":   {[]core.Key{keyfunc.Join(user, keyfunc.Route()), keyfunc.FirstOf(keyfunc.Join(org, keyfunc.Method()), keyfunc.IP())}, true},
		"within one rule":     {[]core.Key{keyfunc.Join(org, user)}, true},
		"pointers of a type":  {[]core.Key{keyfunc.User(new(int)), keyfunc.User(new(int))}, true},
		"one context key":     {[]core.Key{user, keyfunc.User(userKey{}), keyfunc.User[any](userKey{})}, false},
		"one string":          {[]core.Key{keyfunc.User("id"), keyfunc.User("id")}, false},
		"a Value":             {[]core.Key{user, keyfunc.Value("org", orgKey{})}, false},
		"an uncomparable key": {[]core.Key{keyfunc.User[any]([]int{1}), keyfunc.User[any]([]int{1})}, false},
	} {
		var rules []core.Rule
		for i, key := range c.keys {
			rules = append(rules, core.Rule{Name: fmt.Sprint("rule", i), Key: key, Limit: core.SlidingLog(1, time.Hour)})
		}
		for split := 1; split <= len(rules); split++ {
			t.Run(fmt.Sprint(name, ", With from rule ", split), func(t *testing.T) {
				build := func() {
					g := core.NewGuard(rules[:split])
					for _, r := range rules[split:] {
						g.With(r)
					}
					testkit.Equal(t, "the rules", len(g.Status().Rules), len(rules))
				}
				if c.refused {
					testkit.Panics(t, build, "keyfunc.Value", rules[len(rules)-1].Name)
				} else {
					build()
				}
			})
		}
	}
	testkit.Panics(t, func() { core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Join(org, user)}) }, "keyfunc.Value")
}
