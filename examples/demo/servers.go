package main

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	fiberlimit "github.com/weir-go/weir/fiber"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

var (
	limit = core.SlidingLog(3, time.Minute)
	// The demo plays a proxy on loopback, so that it can speak for several clients.
	client = keyfunc.IP(keyfunc.TrustProxies("127.0.0.1"))
)

func serveNetHTTP(l net.Listener) error {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	return http.Serve(l, nethttp.Limit(limit, client)(hello))
}

func serveGin(l net.Listener) error {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(ginlimit.Limit(limit, client))
	r.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	return http.Serve(l, r)
}

func serveEcho(l net.Listener) error {
	e := echo.New()
	e.Use(echolimit.Limit(limit, client))
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, "hello\n") })
	return http.Serve(l, e)
}

func serveFiber(l net.Listener) error {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Use(fiberlimit.Limit(limit, client))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("hello\n") })
	return app.Listener(l)
}

type server struct {
	name     string
	serve    func(net.Listener) error
	listener net.Listener
}

func (s server) url() string { return "http://" + s.listener.Addr().String() + "/" }

func startServers() ([]server, error) {
	servers := []server{{name: "net/http", serve: serveNetHTTP}, {name: "gin", serve: serveGin}, {name: "echo", serve: serveEcho}, {name: "fiber", serve: serveFiber}}
	for i, s := range servers {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			stopServers(servers[:i])
			return nil, err
		}
		servers[i].listener = l
		go func() { _ = s.serve(l) }() // until the listener closes
	}
	return servers, nil
}

func stopServers(servers []server) {
	for _, s := range servers {
		_ = s.listener.Close()
	}
}
