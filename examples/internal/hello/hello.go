// Package hello is one small server on each framework, for the examples that run several.
package hello

import (
	"fmt"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	fiberlimit "github.com/weir-go/weir/fiber"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/nethttp"
)

// Framework says hello behind a guard, until its listener closes.
type Framework struct {
	Name  string
	Serve func(net.Listener, *core.Guard) error
}

// Frameworks is all four.
var Frameworks = []Framework{{"net/http", serveNetHTTP}, {"gin", serveGin}, {"echo", serveEcho}, {"fiber", serveFiber}}

func serveNetHTTP(l net.Listener, guard *core.Guard) error {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	return http.Serve(l, nethttp.Middleware(guard)(hello))
}

func serveGin(l net.Listener, guard *core.Guard) error {
	gin.SetMode(gin.ReleaseMode)
	r := gin.New()
	r.Use(ginlimit.Middleware(guard))
	r.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	return http.Serve(l, r)
}

func serveEcho(l net.Listener, guard *core.Guard) error {
	e := echo.New()
	e.Use(echolimit.Middleware(guard))
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, "hello\n") })
	return http.Serve(l, e)
}

func serveFiber(l net.Listener, guard *core.Guard) error {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Use(fiberlimit.Middleware(guard))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("hello\n") })
	return app.Listener(l)
}
