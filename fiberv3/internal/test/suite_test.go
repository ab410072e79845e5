// Package test runs the shared suites. They are not beside the adapter because a
// user's go mod tidy loads the tests there, against any later root module.
package test

import (
	"context"
	"net"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/gofiber/fiber/v3/middleware/cache"
	"github.com/gofiber/fiber/v3/middleware/compress"
	"github.com/gofiber/fiber/v3/middleware/proxy"
	recoverer "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/gofiber/fiber/v3/middleware/timeout"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiberv3"
	"github.com/weir-go/weir/internal/test/fasttest"
	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/internal/test/suite"
)

// timeoutRaces is true of the oldest fiber that the adapter supports.
var timeoutRaces = true

func TestBehavesAsEveryFramework(t *testing.T) {
	for name, config := range map[string]fiber.Config{
		"defaults":        {},
		"headers as sent": {DisableHeaderNormalizing: true},
		"streamed bodies": {StreamRequestBody: true, DisablePreParseMultipartForm: true},
	} {
		start := func(l net.Listener, app suite.App) func() { return startFiber(config, l, app) }
		t.Run(name, func(t *testing.T) {
			suite.Run(t, suite.Framework{Name: name, Start: start, Fasthttp: true, TimeoutRaces: timeoutRaces})
		})
	}
}

func TestNoReaderSeesAnAccountThatWasNotCharged(t *testing.T) { readers.Run(t, fiberReaders) }

func startFiber(config fiber.Config, l net.Listener, app suite.App) (stop func()) {
	config.WriteTimeout = app.WriteTimeout
	if app.OnError != nil {
		config.ErrorHandler = func(c fiber.Ctx, err error) error { return c.SendStatus(app.OnError(err)) }
	}
	router := fiber.New(config)
	router.Server().KeepHijackedConns = app.KeepHijacked
	router.Use(recoverer.New())
	router.Use(func(c fiber.Ctx) error {
		_ = onFiber(c, app.Before)
		return c.Next()
	})
	for _, g := range app.Use {
		router.Use(fiberlimit.Middleware(g))
	}
	for _, route := range app.Routes {
		chain := fiberMiddleware(app.Outside)
		for _, g := range route.Guards {
			if app.Stop == nil {
				chain = append(chain, fiberlimit.Middleware(g))
				continue
			}
			chain = append(chain, fiberlimit.MiddlewareWith(g, func(c fiber.Ctx, stop core.Stop) error {
				return onFiber(c, func(x suite.Exchange) { app.Stop(x, stop) })
			}))
		}
		chain = append(chain, fiberMiddleware(app.Inside)...)
		chain = append(chain, func(c fiber.Ctx) error { return onFiber(c, route.Handle) })
		router.Add([]string{route.Method}, route.Path, chain[0], chain[1:]...)
	}
	if app.Adapted {
		return suite.ServeHTTP(l, app, adaptor.FiberApp(router))
	}
	go func() { _ = router.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) }()
	return func() { _ = l.Close() }
}

func fiberMiddleware(kind suite.Middleware) []any {
	switch kind {
	case suite.Catch:
		return []any{func(c fiber.Ctx) error {
			if c.Next() != nil {
				return c.SendStatus(fiber.StatusGone)
			}
			return nil
		}}
	case suite.Recovery:
		return []any{recoverer.New()}
	case suite.Gzip:
		return []any{compress.New()}
	case suite.Timeout:
		return []any{timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: suite.TimeAllowed})}
	case suite.Cache:
		return []any{cache.New(cache.Config{StoreResponseHeaders: true})}
	default:
		return nil
	}
}

func onFiber(c fiber.Ctx, handle func(suite.Exchange)) (err error) {
	x := fasttest.Exchange(c.RequestCtx())
	x.Context, x.SetHeader = c.Context(), c.Set
	x.Store = func(key, value string) { c.Locals(key, value) }
	x.Body = func() string { return string(c.Body()) }
	x.Send = func(status int, body string) { err = c.Status(status).SendString(body) }
	x.Raise = func(raised error) { err = raised }
	x.SendFile = func(path string) { err = c.SendFile(path) }
	x.OwnContext = c
	x.Reroute = func(path string) {
		c.Path(path)
		err = c.RestartRouting()
	}
	x.Subrequest = func(path string) int { return fasttest.Subrequest(c.RequestCtx(), c.App().Handler(), path) }
	x.Fail = func(status int) { err = fiber.NewError(status) }
	x.Forward = func(url string) {
		c.Response().StreamBody = c.App().Config().StreamRequestBody
		err = proxy.Forward(url)(c)
	}
	x.FormValue = func(name string) string { return c.FormValue(name) }
	x.Succeeded = func() {
		c.SetContext(context.Background()) // as careless middleware does
		fiberlimit.Succeeded(c)
	}
	x.SetCost = func(rule string, cost int) { fiberlimit.SetCost(c, rule, cost) }
	x.Begin = func(login *core.Guard, account string) (*core.Attempt, error) {
		return fiberlimit.Begin(login, c, account)
	}
	x.Request = func() core.Request { return fiberlimit.Request(c) }
	handle(x)
	return err
}

func fiberReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(fiber.Ctx) string{
		"Body":      func(c fiber.Ctx) string { return shape.Bound(c.Bind().Body) },
		"Query":     func(c fiber.Ctx) string { return shape.Bound(c.Bind().Query) },
		"All":       func(c fiber.Ctx) string { return shape.Bound(c.Bind().All) },
		"FormValue": func(c fiber.Ctx) string { return c.FormValue(shape.Field) },
	} {
		router := fiber.New()
		router.All("/", fiberlimit.Middleware(guard), func(c fiber.Ctx) error { saw(read(c)); return nil })
		all = append(all, fasttest.Reader("fiber "+name, router.Handler()))
	}
	return all
}
