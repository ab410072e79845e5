// Package keyfunc makes the keys that say who is asking: an address, an API
// key, a user, a login's account, or any mix of them.
//
// A request that lacks its rule's key is counted under its address, and keys
// from different sources never collide. The constructors panic on a wrong
// configuration.
package keyfunc

import (
	"cmp"
	"net/textproto"
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

type def = keys.Def

func wrap(d *def) core.Key   { return keys.Wrap[core.Key](d) }
func unwrap(k core.Key) *def { return keys.Unwrap(k) }

// stringKey is a key made of one string.
type stringKey struct {
	kind keys.Kind
	// source tells apart two keys of one kind.
	source string
	name   string
	scope  keys.Scope
}

func (t stringKey) key(read func(core.Source) (string, error)) core.Key {
	find := func(c keys.Client) [][]byte { return keys.FindPart(t.kind, t.source, t.valueIn(c)) }
	return wrap(&def{Name: t.name, Scope: t.scope, Find: find, Fields: keys.FieldOf(t.kind, t.source), Read: func(src core.Source, b *keys.Buffer) error {
		value, err := read(src)
		if err == nil && value != "" {
			b.Add(t.kind, t.source, value)
		}
		return err
	}})
}

func (t stringKey) valueIn(c keys.Client) string {
	switch t.kind {
	case keys.APIKey:
		return c.APIKey
	case keys.Bearer:
		return cmp.Or(keys.Credentials(c.APIKey, "Bearer"), c.APIKey)
	case keys.User:
		return c.User
	case keys.Route:
		return c.Route
	default:
		return c.Named[t.source]
	}
}

// APIKey is the value of a header, which is treated as a secret. Anyone can
// invent a value and get a fresh allowance, so put an [IP] rule beside it.
func APIKey(header string) core.Key {
	var faults problems.List
	header = checkHeader(&faults, header)
	faults.Check("keyfunc.APIKey")
	return stringKey{kind: keys.APIKey, source: header, name: "api-key"}.key(func(src core.Source) (string, error) {
		line, _ := src.HeaderLine(header, 0)
		return strings.TrimSpace(line), nil
	})
}

// Bearer is the token in "Authorization: Bearer", which is treated as a secret.
// Like an [APIKey], it needs an [IP] rule beside it.
func Bearer() core.Key {
	return stringKey{kind: keys.Bearer, name: "bearer"}.key(func(src core.Source) (string, error) {
		line, _ := src.HeaderLine("Authorization", 0)
		return keys.Credentials(line, "Bearer"), nil
	})
}

// Route is the pattern that matched, such as "/users/{id}". Alone, it gives each
// route one allowance for everybody; [Join] it with [IP] for one per client.
// A prefix that http.StripPrefix has removed is part of the route.
//
// A path that matches nothing has no key. Where the route cannot be known yet, as
// under chi's or fiber's Use or echo's Pre, a request gets a 500, and the log says what to do.
func Route() core.Key {
	key := stringKey{kind: keys.Route, name: "route", scope: keys.SomeClients}.key(new(keys.Routes).Read)
	unwrap(key).Impersonal = true
	return key
}

// Method is the request's method, in upper case. [Join] it with another key to
// count reads and writes apart. A client can invent methods, so all that IANA has not
// registered are one, "OTHER". core.Client's Named finds it as "method".
func Method() core.Key {
	const name = "method"
	key := stringKey{kind: keys.Func, source: name, name: name, scope: keys.SomeClients}.key(func(src core.Source) (string, error) {
		return methodKey(src.Method()), nil
	})
	d := unwrap(key)
	d.Impersonal = true
	d.Find = func(c keys.Client) [][]byte {
		return keys.FindPart(keys.Func, name, methodKey(strings.TrimSpace(c.Named[name])))
	}
	return key
}

func methodKey(method string) string {
	method = strings.ToUpper(method)
	switch method {
	case "", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY", "PRI", "LINK", "UNLINK",
		// WebDAV and its extensions
		"ACL", "BASELINE-CONTROL", "BIND", "CHECKIN", "CHECKOUT", "COPY", "LABEL", "LOCK", "MERGE", "MKACTIVITY", "MKCALENDAR",
		"MKCOL", "MKREDIRECTREF", "MKWORKSPACE", "MOVE", "ORDERPATCH", "PROPFIND", "PROPPATCH", "REBIND", "REPORT", "SEARCH",
		"UNBIND", "UNCHECKOUT", "UNLOCK", "UPDATE", "UPDATEREDIRECTREF", "VERSION-CONTROL":
		return method
	default:
		return "OTHER"
	}
}

// Global is the same for every request: one allowance for everybody.
func Global() core.Key { return wrap(keys.Everybody()) }

// Func is a key of your own, which logs and the admin page may show. An empty
// string means that the request has no key. An error is logged, and the client
// gets a 500 that does not repeat it.
func Func(name string, read func(core.Request) (string, error)) core.Key {
	return custom("keyfunc.Func", keys.Func, name, read)
}

// SecretFunc is a [Func] whose value is never shown, such as a session token.
func SecretFunc(name string, read func(core.Request) (string, error)) core.Key {
	return custom("keyfunc.SecretFunc", keys.Secret, name, read)
}

func custom(caller string, kind keys.Kind, name string, read func(core.Request) (string, error)) core.Key {
	var faults problems.List
	checkName(&faults, name)
	if read == nil {
		faults.Addf("the function is nil; give one that reads the key from a request")
	}
	faults.Check(caller)
	return stringKey{kind: kind, source: name, name: name, scope: keys.SomeClients}.key(func(src core.Source) (string, error) {
		return read(core.NewRequest(src))
	})
}

func checkName(faults *problems.List, name string) {
	if name == "" || len(name) > keys.MaxName {
		faults.Addf("the name must be 1 to %d bytes long", keys.MaxName)
	}
}

// checkHeader returns a header's name in canonical spelling.
func checkHeader(faults *problems.List, name string) string {
	name = strings.TrimSpace(name)
	invalid := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	if name == "" || len(name) > keys.MaxName || strings.ContainsFunc(name, invalid) {
		faults.Addf("%q is not a header name; write one as X-API-Key, with no colon or space", name)
	}
	return textproto.CanonicalMIMEHeaderKey(name)
}

// Join gives each combination of its parts an allowance. A request that lacks
// any part has no key.
func Join(parts ...core.Key) core.Key { return wrap(keys.Join(members("keyfunc.Join", parts...)...)) }

// FirstOf is the first of its choices that the request has.
func FirstOf(choices ...core.Key) core.Key {
	return wrap(keys.FirstOf(members("keyfunc.FirstOf", choices...)...))
}

func members(caller string, all ...core.Key) []*def {
	var faults problems.List
	if len(all) == 0 {
		faults.Addf("there are no keys; give at least one")
	}
	defs := make([]*def, len(all))
	for i, key := range all {
		defs[i] = unwrap(key)
		if defs[i] == nil {
			faults.Addf("key %d is the zero Key; make it with package keyfunc", i+1)
		}
	}
	faults.Check(caller)
	return defs
}
