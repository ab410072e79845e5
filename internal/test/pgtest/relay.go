package pgtest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/testkit"
)

// Relay is an address that can be moved from one server to another, as in a failover.
type Relay struct {
	Addr string

	route atomic.Pointer[route]
	conns sync.Map // of struct{} by net.Conn
}

// route is the way to one server. A connection keeps the one that it was opened on.
type route struct {
	server    string
	handshake time.Duration
	silent    atomic.Bool
	heldBack  atomic.Pointer[string]
}

// NewRelay leads to a server until the test ends.
func NewRelay(t testing.TB, server string) *Relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	r := &Relay{Addr: l.Addr().String()}
	r.Move(server, 0)
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			r.conns.Store(client, struct{}{})
			go r.connect(client, r.route.Load())
		}
	}()
	t.Cleanup(func() {
		_ = l.Close()
		for conn := range r.conns.Range {
			_ = conn.(net.Conn).Close()
		}
	})
	return r
}

// Move leads new connections to a server, each after a delay.
func (r *Relay) Move(server string, handshake time.Duration) {
	r.route.Store(&route{server: server, handshake: handshake})
}

// Silence passes nothing more to or from the present server, not even the end of a connection.
func (r *Relay) Silence() { r.route.Load().silent.Store(true) }

// HoldBack never delivers a message that has some text.
func (r *Relay) HoldBack(text string) { r.route.Load().heldBack.Store(&text) }

func (r *Relay) connect(client net.Conn, via *route) {
	time.Sleep(via.handshake)
	server, err := net.Dial("tcp", via.server)
	if err != nil {
		_ = client.Close()
		return
	}
	r.conns.Store(server, struct{}{})
	go via.forward(server, client)
	via.forward(client, server)
}

func (via *route) forward(to, from net.Conn) {
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if text := via.heldBack.Load(); via.silent.Load() || text != nil && bytes.Contains(buf[:n], []byte(*text)) {
			return
		}
		if err != nil {
			_ = to.Close()
			return
		}
		_, _ = to.Write(buf[:n]) // the other direction notices a peer that has gone
	}
}
