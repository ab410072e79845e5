// This is the smallest echo server with a limit: 100 requests a minute for
// each address, in bursts of up to 20.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	"github.com/weir-go/weir/keyfunc"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()

	e := echo.New()
	e.Use(echolimit.Limit(core.TokenBucket(100, time.Minute, 20), keyfunc.IP()))
	e.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, "hello\n") })
	log.Fatal(e.Start(*addr))
}
