// Package device issues and checks the cookie by which a browser shows that it
// has logged in to an account before (OWASP's device cookies).
//
// The cookie is up to five tokens, newest first, joined by dots, so that one
// browser can hold several accounts. Each is unpadded base64url of
//
//	version (1) | expiry in Unix seconds (8) | device ID (16) | HMAC-SHA256 (32)
//
// The MAC covers the first three, the guard's name, the account's key, and the
// account's stamp if that is not empty. This is a stored format: later releases must read it.
package device

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
)

const (
	// The prefix keeps other subdomains, and plain HTTP, from setting the cookie.
	cookieName = "__Host-weir-device"
	maxTokens  = 5

	version                = 1
	expiryAt, idAt, signAt = 1, 9, 25
)

type token [signAt + sha256.Size]byte

var encoding = base64.RawURLEncoding

func (t *token) expiry() int64 { return int64(binary.BigEndian.Uint64(t[expiryAt:])) }

// Issuer signs with its first secret, and accepts all of them.
type Issuer struct {
	Guard    string
	Secrets  [][]byte
	Lifetime time.Duration
}

// Browser is what one request's cookie says about one account.
type Browser struct {
	issuer  *Issuer
	account []byte
	// ID is empty unless the browser holds a valid token for the account.
	ID string
	// others is the tokens that are not known to be the account's.
	others []token
}

// Read takes the live tokens from a request's cookie, for an account's key.
func (is *Issuer) Read(h request.Source, account []byte, now time.Time) *Browser {
	b := &Browser{issuer: is, account: slices.Clone(account)}
	texts := strings.SplitN(cookie(h), ".", maxTokens+1)
	for _, text := range texts[:min(len(texts), maxTokens)] {
		var t token
		if len(text) != encoding.EncodedLen(len(t)) {
			continue
		}
		if _, err := encoding.Decode(t[:], []byte(text)); err != nil || t[0] != version || t.expiry() <= now.Unix() {
			continue
		}
		b.others = append(b.others, t)
	}
	return b
}

// HasTokens reports whether there is anything for Recognize to check.
func (b *Browser) HasTokens() bool { return len(b.others) > 0 }

// Recognize sets ID if a token was signed for the account and its stamp.
func (b *Browser) Recognize(stamp string) {
	b.others = slices.DeleteFunc(b.others, func(t token) bool {
		valid := slices.ContainsFunc(b.issuer.Secrets, func(secret []byte) bool { return hmac.Equal(b.sign(&t, secret, stamp), t[signAt:]) })
		if valid {
			b.ID = string(t[idAt:signAt])
		}
		return valid
	})
}

// cookie does not use http.ParseCookie, which gives up at anybody's malformed one.
func cookie(h request.Source) string {
	for line := range request.Lines(h, "Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			if value, ok := strings.CutPrefix(strings.TrimSpace(pair), cookieName+"="); ok {
				return value
			}
		}
	}
	return ""
}

func (b *Browser) sign(t *token, secret []byte, stamp string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(keys.AppendPart(t[:signAt:signAt], keys.Device, cookieName, b.issuer.Guard))
	mac.Write(b.account)
	if stamp != "" {
		mac.Write(keys.AppendPart(nil, keys.Device, "stamp", stamp)) // no account's key has such a part
	}
	return mac.Sum(nil)
}

// Trust returns the Set-Cookie value with a fresh token for the account. A known
// browser keeps its ID, so that old copies of its cookie share one allowance.
func (b *Browser) Trust(stamp string, now time.Time) string {
	t := token{version}
	binary.BigEndian.PutUint64(t[expiryAt:], uint64(now.Add(b.issuer.Lifetime).Unix()))
	if copy(t[idAt:], b.ID) == 0 {
		_, _ = rand.Read(t[idAt:signAt]) // it never fails
	}
	copy(t[signAt:], b.sign(&t, b.issuer.Secrets[0], stamp))

	texts := []string{encoding.EncodeToString(t[:])}
	for _, other := range b.others[:min(len(b.others), maxTokens-1)] {
		texts = append(texts, encoding.EncodeToString(other[:]))
	}
	return (&http.Cookie{
		Name: cookieName, Value: strings.Join(texts, "."), Path: "/", MaxAge: int(b.issuer.Lifetime / time.Second),
		HttpOnly: true, Secure: true, SameSite: http.SameSiteLaxMode,
	}).String()
}
