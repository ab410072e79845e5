package fiberlimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiberv3"
	"github.com/weir-go/weir/keyfunc"
)

func ExampleLimit() {
	app := fiber.New()
	app.Use(fiberlimit.Limit(core.SlidingLog(2, time.Minute), keyfunc.IP()))
	app.Get("/", func(c fiber.Ctx) error { return c.SendString("hello") })

	for range 3 {
		resp, _ := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), fiber.TestConfig{})
		fmt.Println(resp.StatusCode, resp.Header.Get("RateLimit"))
		resp.Body.Close()
	}
	// Output:
	// 200 "default";r=1;t=60
	// 200 "default";r=0;t=60
	// 429 "default";r=0;t=60
}
