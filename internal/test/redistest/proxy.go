package redistest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/testkit"
)

// Proxy stands for the network between a client and a server, which need not be Redis.
type Proxy struct {
	Addr string

	listener  net.Listener
	server    string
	roundTrip time.Duration
	clients   sync.Map // of struct{} by net.Conn
	loseReply atomic.Bool
	cut       atomic.Bool
	intercept atomic.Pointer[func([]byte) Fate]
	// held is closed when replies may pass again.
	held atomic.Pointer[chan struct{}]
}

// Fate is what becomes of something that a client has sent.
type Fate int

// The fates. A loss also closes the connection.
const (
	Delivered Fate = iota
	RequestLost
	ReplyLost
)

// NewProxy forwards l's connections to server, and holds each reply for roundTrip.
func NewProxy(l net.Listener, server string, roundTrip time.Duration) *Proxy {
	p := &Proxy{Addr: l.Addr().String(), listener: l, server: server, roundTrip: roundTrip}
	p.Mend()
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			p.clients.Store(client, struct{}{})
			go p.relay(client)
		}
	}()
	return p
}

// Proxy returns a proxy to s, which ends with the test.
func (s *Server) Proxy(roundTrip time.Duration) *Proxy { return StartProxy(s.t, s.Addr, roundTrip) }

// StartProxy returns a proxy to any server, which ends with the test.
func StartProxy(t testing.TB, server string, roundTrip time.Duration) *Proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	p := NewProxy(l, server, roundTrip)
	t.Cleanup(p.Close)
	return p
}

// Drop closes the connections that are open. New ones are still accepted.
func (p *Proxy) Drop() {
	for client := range p.clients.Range {
		_ = client.(net.Conn).Close()
	}
}

// LoseReply hangs up in place of the next reply.
func (p *Proxy) LoseReply() { p.loseReply.Store(true) }

// HangUpOn closes each connection that sends a command, which is named in lower case.
func (p *Proxy) HangUpOn(command string) {
	line := []byte("\r\n" + command + "\r\n")
	p.Intercept(func(sent []byte) Fate {
		if bytes.Contains(sent, line) {
			return RequestLost
		}
		return Delivered
	})
}

// Intercept has f decide the fate of all that clients send. It is called on many goroutines.
func (p *Proxy) Intercept(f func(sent []byte) Fate) { p.intercept.Store(&f) }

// Cut closes the connections that are open, and each new one.
func (p *Proxy) Cut() {
	p.cut.Store(true)
	p.Drop()
}

// Hold keeps replies back.
func (p *Proxy) Hold() {
	held := make(chan struct{})
	p.held.CompareAndSwap(nil, &held)
}

// Mend undoes Intercept, Cut and Hold.
func (p *Proxy) Mend() {
	p.cut.Store(false)
	p.Intercept(func([]byte) Fate { return Delivered })
	if held := p.held.Swap(nil); held != nil {
		close(*held)
	}
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Drop()
	p.Mend()
}

func (p *Proxy) relay(client net.Conn) {
	defer p.clients.Delete(client)
	defer client.Close()
	if p.cut.Load() {
		return
	}
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	var loseReply atomic.Bool
	go p.forwardCommands(server, client, &loseReply)
	p.forwardReplies(client, server, &loseReply)
}

func (p *Proxy) forwardCommands(server, client net.Conn, loseReply *atomic.Bool) {
	defer server.Close()
	for buf := make([]byte, 64<<10); ; {
		n, err := client.Read(buf)
		if err != nil {
			return
		}
		switch (*p.intercept.Load())(buf[:n]) {
		case RequestLost:
			return
		case ReplyLost:
			loseReply.Store(true)
		}
		_, _ = server.Write(buf[:n]) // forwardReplies notices a server that has gone
	}
}

// forwardReplies reads on while it waits, so that a reply in several parts is delayed only once.
func (p *Proxy) forwardReplies(client, server net.Conn, loseReply *atomic.Bool) {
	type part struct {
		data []byte
		due  time.Time
	}
	parts := make(chan part, 1024)
	go func() {
		defer close(parts)
		for buf := make([]byte, 64<<10); ; {
			n, err := server.Read(buf)
			if err != nil || loseReply.Load() || p.loseReply.Swap(false) {
				return
			}
			parts <- part{bytes.Clone(buf[:n]), time.Now().Add(p.roundTrip)}
		}
	}()
	for part := range parts {
		time.Sleep(time.Until(part.due))
		if held := p.held.Load(); held != nil {
			<-*held
		}
		_, _ = client.Write(part.data) // forwardCommands notices a client that has gone
	}
}
