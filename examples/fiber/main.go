// This is the smallest fiber server with a limit: 100 requests a minute for
// each address, in bursts of up to 20.
package main

import (
	"flag"
	"log"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/keyfunc"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()

	app := fiber.New()
	app.Use(fiberlimit.Limit(core.TokenBucket(100, time.Minute, 20), keyfunc.IP()))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("hello\n") })
	log.Fatal(app.Listen(*addr))
}
