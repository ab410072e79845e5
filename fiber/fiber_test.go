package fiberlimit_test

import (
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestFiberSavesItsFieldsWithoutAllocating(t *testing.T) {
	testkit.CountsAllocations(t)
	router := fiber.New()
	router.Get("/", fiberlimit.Limit(core.SlidingCounter(1e6, time.Hour), keyfunc.Global()), func(*fiber.Ctx) error { return nil })
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), nil, nil)
	ctx.Request.Header.SetMethod(fiber.MethodGet) // fasthttp allocates the default
	handler := router.Handler()
	testkit.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
		ctx.Response.Reset()
		handler(&ctx)
	}), 0)
	testkit.Contains(t, ctx.Response.Header.String(), `"default";r=`)
}
