package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"

	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestFibersCacheRepeatsNoOldFields(t *testing.T) {
	app := fiber.New()
	app.Use(fiberlimit.Middleware(guardOf(9, keyfunc.IP())), cache.New(cache.Config{StoreResponseHeaders: true, CacheHeader: "Cached"}))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("hello") })
	for i, want := range []string{"miss", "hit", "hit"} {
		response, err := app.Test(httptest.NewRequest(http.MethodGet, "/", nil), -1)
		testkit.NoError(t, err)
		testkit.NoError(t, response.Body.Close())
		testkit.Equal(t, "the cache's answer", response.Header.Get("Cached"), want)
		testkit.Contains(t, response.Header.Get("RateLimit"), fmt.Sprintf("r=%d;", 8-i))
	}
}
