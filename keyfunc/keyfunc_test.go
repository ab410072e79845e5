package keyfunc_test

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

type userKey struct{}

func as[T any](peer string, user T) *http.Request {
	return testkit.Get(peer).WithContext(context.WithValue(context.Background(), userKey{}, user))
}

func TestWhichRequestsShareAKey(t *testing.T) {
	get, long := testkit.Get, "Key: "+strings.Repeat("k", 4096)
	apiKey, other, user := keyfunc.APIKey("key"), keyfunc.APIKey("Other"), keyfunc.User(userKey{})
	tenant := keyfunc.Func("tenant", func(r core.Request) (string, error) { return r.Header("tenant"), nil })
	for name, c := range map[string]struct {
		key  core.Key
		a, b *http.Request
		same bool
	}{
		"one API key":                    {apiKey, get(ann, "Key: a"), get(bob, "Key: a"), true},
		"two API keys":                   {apiKey, get(ann, "Key: a"), get(ann, "Key: A"), false},
		"one long key":                   {apiKey, get(ann, long), get(bob, long), true},
		"long keys that differ at last":  {apiKey, get(ann, long+"a"), get(ann, long+"b"), false},
		"no key from one address":        {apiKey, get(ann), get(ann, "Key: "), true},
		"no key from two addresses":      {apiKey, get(ann), get(bob), false},
		"a key that reads as an address": {keyfunc.FirstOf(apiKey, keyfunc.IP()), get(bob, "Key: "+ann), get(ann), false},
		"one value in two headers":       {keyfunc.FirstOf(apiKey, other), get(ann, "Key: a"), get(ann, "Other: a"), false},
		"the first choice wins":          {keyfunc.FirstOf(apiKey, other), get(ann, "Key: a", "Other: b"), get(bob, "Key: a"), true},
		"joined parts keep their edges":  {keyfunc.Join(keyfunc.IP(), apiKey), get("203.0.113.1", "Key: 1ann"), get("203.0.113.11", "Key: ann"), false},
		"joined texts keep their edges":  {keyfunc.Join(apiKey, other), get(ann, "Key: ab", "Other: c"), get(ann, "Key: a", "Other: bc"), false},
		"a join that lacks a part":       {keyfunc.Join(apiKey, other), get(ann, "Key: a"), get(ann, "Key: b"), true},
		"a bearer token's spellings":     {keyfunc.Bearer(), get(ann, "Authorization: Bearer t"), get(bob, "Authorization: bearer   t"), true},
		"another scheme is no token":     {keyfunc.Bearer(), get(ann, "Authorization: Basic t"), get(bob, "Authorization: Basic t"), false},
		"one user":                       {user, as(ann, "u"), as(bob, "u"), true},
		"numbered users":                 {user, as(ann, int64(1)), as(ann, int64(2)), false},
		"a Stringer":                     {user, as(ann, netip.IPv6Loopback()), as(bob, netip.IPv6Loopback()), true},
		"a nil user":                     {user, as(ann, (*netip.Addr)(nil)), get(ann), true},
		"everybody":                      {keyfunc.Global(), get(ann), get(bob), true},
		"a function":                     {tenant, get(ann, "Tenant: t"), get(bob, "Tenant: t"), true},
	} {
		testkit.Equal(t, name, sameKey(t, c.key, c.a, c.b), c.same)
	}
}

func TestContextKeysOfOneTypeAreToldApart(t *testing.T) {
	type contextKey struct{ name string }
	staff, customer := &contextKey{"staff"}, &contextKey{"customer"}
	with := func(key *contextKey) *http.Request {
		return testkit.Get(ann).WithContext(context.WithValue(t.Context(), key, 7))
	}
	keyOf := func(key *contextKey) string {
		stored, err := new(keys.Buffer).Read(keys.Unwrap(keyfunc.User(key)).Read, testkit.AsRequest(with(key)).Source())
		testkit.NoError(t, err)
		return string(stored)
	}
	testkit.Equal(t, "one key for staff 7 and customer 7", keyOf(staff) == keyOf(customer), false)
}

func TestUserOfAnUnknownTypeIsAnError(t *testing.T) {
	log := new(testkit.Log)
	w := testkit.Send(once(keyfunc.User(userKey{}), core.WithLogger(log.Logger())), as(ann, struct{ ID int }{1}))
	testkit.Equal(t, "the status", w.Code, http.StatusInternalServerError)
	testkit.Contains(t, log.String(), "struct { ID int }")
}

func TestWrongKeysPanic(t *testing.T) {
	testkit.Panics(t, func() { keyfunc.APIKey("X-API-Key:") }, "not a header name")
	testkit.Panics(t, func() { keyfunc.Func("", nil) }, "name", "nil")
	testkit.Panics(t, func() { keyfunc.User[any](nil) }, "nil")
	testkit.Panics(t, func() { keyfunc.IP(keyfunc.TrustHops(2), keyfunc.FromHeader("X-Real-IP")) }, "holds one address")
	testkit.Panics(t, func() { keyfunc.Join() }, "no keys")
	testkit.Panics(t, func() { keyfunc.FirstOf(keyfunc.IP(), core.Key{}) }, "key 2")
}
