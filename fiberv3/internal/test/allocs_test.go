package test

import (
	"net"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiberv3"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestPlainGuardAllocatesNothing(t *testing.T) {
	testkit.CountsAllocations(t)
	router := fiber.New()
	router.Get("/", fiberlimit.Limit(core.TokenBucket(1e6, time.Second, 1e6), keyfunc.IP()), func(fiber.Ctx) error { return nil })
	handle := router.Handler()
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(203, 0, 113, 7)}, nil)
	ctx.Request.Header.SetMethod(fiber.MethodGet) // fasthttp allocates the default
	testkit.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
		ctx.Response.Reset()
		handle(&ctx)
	}), 0)
	testkit.Contains(t, ctx.Response.Header.String(), "200 OK", "Ratelimit")
}
