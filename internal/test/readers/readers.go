// Package readers holds keyfunc.Account to the frameworks' real readers: whenever
// Weir lets a login through, none may see an account other than the one charged.
package readers

import (
	"bufio"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

// Reader is one way in which a handler finds the account. Serve takes a request
// as it is on the wire.
type Reader struct {
	Name  string
	Serve func(raw string)
}

// Framework returns its readers, behind guard. Each passes saw what it found.
type Framework func(guard *core.Guard, shape Shape, saw func(account string)) []Reader

// OverHTTP is a reader on net/http's parser.
func OverHTTP(name string, handler http.Handler) Reader {
	return Reader{name, func(raw string) {
		if r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(raw))); err == nil {
			handler.ServeHTTP(httptest.NewRecorder(), r)
		}
	}}
}

// panel is every reader of every shape, and what became of the latest request.
type panel struct {
	readers       []Reader
	charged, seen string
	found         map[string]int
}

func newPanel(frameworks []Framework) *panel {
	p := &panel{found: map[string]int{}}
	for _, shape := range shapes {
		account := keyfunc.Account(shape.Field, keyfunc.Normalize(func(name string) string {
			p.charged = name
			return name
		}))
		guard := core.NewGuard([]core.Rule{{Name: "account", Key: account, Limit: core.FixedWindow(1e9, time.Second)}})
		for _, f := range frameworks {
			p.readers = append(p.readers, f(guard, shape, func(account string) { p.seen = strings.Clone(account) })...)
		}
	}
	return p
}

func (p *panel) check(t *testing.T, l login) {
	t.Helper()
	for _, r := range p.readers {
		p.charged, p.seen = "", ""
		if r.Serve(l.String()); p.seen == "" {
			continue
		}
		if p.found[r.Name]++; p.seen != p.charged {
			t.Fatalf("%s saw %q, but %q was charged, in\n%q", r.Name, p.seen, p.charged, l.String())
		}
	}
}

// Run sends seeded logins.
func Run(t *testing.T, frameworks ...Framework) {
	testkit.Slow(t)
	p := newPanel(frameworks)
	for _, l := range decoys() {
		p.check(t, l)
	}
	for seed := range uint64(2000) {
		p.check(t, generator{rand.New(rand.NewPCG(seed, 3))}.login())
	}
	for _, r := range p.readers {
		if p.found[r.Name] < 5 {
			t.Errorf("%s found only %d accounts, which proves little", r.Name, p.found[r.Name])
		}
	}
}

// Fuzz mutates such logins.
func Fuzz(f *testing.F, frameworks ...Framework) {
	for seed := range uint64(40) {
		l := generator{rand.New(rand.NewPCG(seed, 4))}.login()
		f.Add(l.method, l.query, l.header, l.body, l.chunked)
	}
	p := newPanel(frameworks)
	f.Fuzz(func(t *testing.T, method, query, header, body string, chunked bool) {
		p.check(t, login{method, query, header, body, chunked})
	})
}
