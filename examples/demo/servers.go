package main

import (
	"net"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/examples/internal/hello"
	"github.com/weir-go/weir/keyfunc"
)

var (
	limit = core.SlidingLog(3, time.Minute)
	// The demo plays a proxy on loopback, so that it can speak for several clients.
	client = keyfunc.IP(keyfunc.TrustProxies("127.0.0.1"))
)

type server struct {
	name     string
	listener net.Listener
}

func (s server) url() string { return "http://" + s.listener.Addr().String() + "/" }

func startServers() (servers []server, err error) {
	for _, f := range hello.Frameworks {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			stopServers(servers)
			return nil, err
		}
		servers = append(servers, server{f.Name, l})
		guard := core.NewGuard([]core.Rule{{Name: "default", Key: client, Limit: limit}})
		go func() { _ = f.Serve(l, guard) }() // until the listener closes
	}
	return servers, nil
}

func stopServers(servers []server) {
	for _, s := range servers {
		_ = s.listener.Close()
	}
}
