package keyfunc_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

const (
	asJSON = "Content-Type: application/json"
	asForm = "Content-Type: application/x-www-form-urlencoded"
)

func post(body string, header ...string) *http.Request {
	return testkit.Post(ann, "/", body, header...)
}

func part(disposition, value string) string {
	return "--B\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
}

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestOrdinaryRequestsNameTheirAccount(t *testing.T) {
	upload := part(`name="photo"; filename="a.txt"`, "email=bob") + part(`name="email"`, "ann") + "--B--\r\n"
	for name, r := range map[string]*http.Request{
		"JSON":                       post(`{"password":"&email=bob&","remember":true,"email":"ann","more":{"email":"bob"}}`, asJSON),
		"indented JSON with a BOM":   post("\uFEFF{\r\n  \"email\" : \"\\u0061nn\"\r\n}\r\n", asJSON+"; charset=UTF-8"),
		"JSON from fetch":            post(`{"email":"ann"}`, "Content-Type: text/plain;charset=UTF-8"),
		"JSON from curl -d":          post(`{"email":"ann"}`, asForm),
		"a JSON dialect":             post(`{"email":"ann"}`, "Content-Type: application/vnd.api+json"),
		"a form with a raw password": post("password=100%;&email=ann", asForm+"; charset=UTF-8"),
		"an upload":                  post(upload, "Content-Type: multipart/form-data; boundary=B"),
		"a quoted boundary":          post(upload, `Content-Type: multipart/form-data; charset=utf-8; boundary="B"`),
		"the query":                  testkit.Post(ann, "/?next=%2F&email=ann", ""),
		"the query and the body":     testkit.Post(ann, "/?email=ann", "email=ann", asForm),
	} {
		testkit.Equal(t, name, sameKey(t, keyfunc.Account("email"), r, testkit.Attempt(bob, "ann")), true)
	}
}

func TestWhichLoginsShareAnAccount(t *testing.T) {
	attempt, email, nested := testkit.Attempt, keyfunc.Account("email"), keyfunc.Account("user.email")
	exact := keyfunc.Account("email", keyfunc.Normalize(strings.TrimSpace))
	either, pair := keyfunc.FirstOf(keyfunc.BasicAccount(), email), keyfunc.IPAndAccount(keyfunc.IP(), email)
	for name, c := range map[string]struct {
		key  core.Key
		a, b *http.Request
		same bool
	}{
		"letter case and spaces": {email, attempt(ann, "Ann@Example.com"), attempt(bob, " ann@example.com "), true},
		"compatibility forms":    {email, attempt(ann, "ⓐnn@example.com"), attempt(bob, "ann@example.com"), true},
		"full case folding":      {email, attempt(ann, "STRASSE İ"), attempt(bob, "straße i"), true},
		"two accounts":           {email, attempt(ann, "ann"), attempt(ann, "anne"), false},
		"another normaliser":     {exact, attempt(ann, "Ann"), attempt(ann, "ann"), false},
		"blanks from two places": {email, attempt(ann, " "), attempt(bob, " "), false},
		"blanks from one place":  {email, attempt(ann, ""), post(`{"email":null}`, asJSON), true},
		"a number":               {email, post(`{"email":42}`, asJSON), attempt(bob, "42"), true},
		"a nested field":         {nested, post(`{"user":{"email":"ann"}}`, asJSON), testkit.Post(bob, "/", "user[email]=ann", asForm), true},
		"Basic":                  {either, testkit.Get(ann, basic("Ann:pass:word")), attempt(bob, "ann"), true},
		"a token is not Basic":   {either, attempt(ann, "ann", "Authorization: Bearer t"), attempt(bob, "ann"), true},
		"one pair":               {pair, attempt(ann, "ann"), attempt(ann, "ANN"), true},
		"pairs keep their edges": {pair, attempt("203.0.113.1", "1ann"), attempt("203.0.113.11", "ann"), false},
	} {
		testkit.Equal(t, name, sameKey(t, c.key, c.a, c.b), c.same)
	}
}

func TestDoubtfulLoginsAreRefused(t *testing.T) {
	for _, c := range []struct {
		r      *http.Request
		status int
		cause  string
	}{
		{testkit.Post(ann, "/?email=b", `{"email":"a"}`, asJSON), 400, "more than one account"},
		{post(`{"email":"a","EMAIL":"b"}`, asJSON), 400, "more than one account"},
		{post(`{"email":"a","x":"&email=b&"}`, asForm), 400, "more than one account"},
		{testkit.Get(ann, basic("a:1"), basic("b:1")), 400, "more than one account"},
		{testkit.Get(ann, "Authorization: Basic !"), 400, "base64"},
		{post("email=a%zz", asForm), 400, "percent escape"},
		{post(`{"email":"a"} {}`, asJSON), 400, "one valid JSON object"},
		{post(`{"email":"a",}`, asJSON), 400, "one valid JSON object"},
		{post(`{"email":["a"]}`, asJSON), 400, "JSON string"},
		{post(part(`name="email"`, "a"), "Content-Type: multipart/form-data; boundary=B"), 400, "malformed"},
		{post("x", "Content-Type: multipart/form-data"), 400, "boundary"},
		{testkit.Attempt(ann, strings.Repeat("a", 9000)), 400, "8 KiB"},
		{testkit.Post(ann, "/?"+strings.Repeat("a=b&", 1<<18), ""), 414, "65536 bytes"},
		{testkit.Get(ann, basic("a:"+strings.Repeat("x", 64<<10))), 431, "Basic credentials are longer"},
		{post("{}", asJSON+strings.Repeat(";", 64<<10)), 431, "Content-Type is longer"},
		{post("email=a"), 415, "Content-Type"},
		{post(`{"email":"a"}`, "Content-Type: application/yaml"), 415, "must be JSON"},
	} {
		w := testkit.Send(once(keyfunc.FirstOf(keyfunc.BasicAccount(), keyfunc.Account("email"))), c.r)
		testkit.Equal(t, c.cause, w.Code, c.status)
		testkit.Contains(t, w.Body.String(), c.cause)
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestHugeBodyIsRefusedAfterLittleReading(t *testing.T) {
	for length, most := range map[int64]int{100 << 20: 0, -1: 64<<10 + 1} {
		r, body := post("", asJSON), new(endless)
		r.Body, r.ContentLength = io.NopCloser(io.LimitReader(body, 100<<20)), length
		testkit.Equal(t, "the status", testkit.Send(once(keyfunc.Account("email")), r).Code, http.StatusRequestEntityTooLarge)
		testkit.Equal(t, "bytes read", body.read, most)
	}
}

func TestJSONOnlyRefusesForms(t *testing.T) {
	for kind, status := range map[string]int{asJSON + "; charset=utf-8": 200, asForm: 415, "Content-Type: application/jsonx": 415, "Accept: */*": 415} {
		testkit.Equal(t, kind, testkit.Send(once(keyfunc.Account("email", keyfunc.JSONOnly())), post(`{"email":"a"}`, kind)).Code, status)
	}
}

func TestMaxBodyIsExact(t *testing.T) {
	for size, status := range map[int]int{100_000: 200, 100_001: 413} {
		r := post("email=a&x="+strings.Repeat("x", size-10), asForm)
		testkit.Equal(t, "the status", testkit.Send(once(keyfunc.Account("email", keyfunc.MaxBody(100_000))), r).Code, status)
	}
}

func TestDrainedBodyIsALogged500(t *testing.T) {
	for _, r := range []*http.Request{post(`{"email":"a"}`, asJSON), post("email=a", asForm)} {
		log := new(testkit.Log)
		_, _ = io.Copy(io.Discard, r.Body)
		testkit.Equal(t, "the status", testkit.Send(once(keyfunc.Account("email"), core.WithLogger(log.Logger())), r).Code, http.StatusInternalServerError)
		testkit.Contains(t, log.String(), "consumed the request body")
	}
}

type countingSource struct {
	core.Source
	peeks *int
}

func (s countingSource) PeekBody(limit int) ([]byte, error) {
	*s.peeks++
	return s.Source.PeekBody(limit)
}

func TestBodyIsReadOnceForAllRules(t *testing.T) {
	limit, peeks := core.FixedWindow(1, time.Hour), 0
	g := core.NewGuard([]core.Rule{
		{Name: "account", Key: keyfunc.Account("email"), Limit: limit},
		{Name: "pair", Key: keyfunc.IPAndAccount(keyfunc.IP(), keyfunc.Account("email")), Limit: limit},
	})
	core.Start(g, countingSource{nethttp.Source{Request: testkit.Attempt(ann, "a")}, &peeks}, nethttp.Header{}, false)
	testkit.Equal(t, "readings", peeks, 1)
}

func TestWrongAccountKeysPanic(t *testing.T) {
	testkit.Panics(t, func() { keyfunc.Account("user.", keyfunc.MaxBody(0), keyfunc.Normalize(nil)) }, "3 problems", "not a field", "MaxBody", "Normalize")
	testkit.Panics(t, func() { keyfunc.BasicAccount(keyfunc.MaxBody(1)) }, "does not apply")
}
