package frameworks

import (
	"context"
	"net"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/compress"
	"github.com/gofiber/fiber/v2/middleware/proxy"
	recoverer "github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/gofiber/fiber/v2/middleware/timeout"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/internal/test/fasttest"
	"github.com/weir-go/weir/internal/test/suite"
)

func startFiber(l net.Listener, app suite.App) (stop func()) {
	return startFiberWith(fiber.Config{}, l, app)
}

func startFiberWith(config fiber.Config, l net.Listener, app suite.App) (stop func()) {
	config.DisableStartupMessage = true
	config.WriteTimeout = app.WriteTimeout
	if app.OnError != nil {
		config.ErrorHandler = func(c *fiber.Ctx, err error) error { return c.SendStatus(app.OnError(err)) }
	}
	router := fiber.New(config)
	router.Server().KeepHijackedConns = app.KeepHijacked
	router.Use(recoverer.New())
	router.Use(func(c *fiber.Ctx) error {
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
			chain = append(chain, fiberlimit.MiddlewareWith(g, func(c *fiber.Ctx, stop core.Stop) error {
				return onFiber(c, func(x suite.Exchange) { app.Stop(x, stop) })
			}))
		}
		chain = append(chain, fiberMiddleware(app.Inside)...)
		router.Add(route.Method, route.Path, append(chain, func(c *fiber.Ctx) error { return onFiber(c, route.Handle) })...)
	}
	if app.Adapted {
		return suite.ServeHTTP(l, app, adaptor.FiberApp(router))
	}
	go func() { _ = router.Listener(l) }()
	return func() { _ = l.Close() }
}

func fiberMiddleware(kind suite.Middleware) []fiber.Handler {
	switch kind {
	case suite.Catch:
		return []fiber.Handler{func(c *fiber.Ctx) error {
			if c.Next() != nil {
				return c.SendStatus(fiber.StatusGone)
			}
			return nil
		}}
	case suite.Recovery:
		return []fiber.Handler{recoverer.New()}
	case suite.Gzip:
		return []fiber.Handler{compress.New()}
	case suite.Timeout:
		return []fiber.Handler{timeout.NewWithContext((*fiber.Ctx).Next, suite.TimeAllowed)}
	default:
		return nil
	}
}

func onFiber(c *fiber.Ctx, handle func(suite.Exchange)) (err error) {
	x := fasttest.Exchange(c.Context())
	x.Context, x.SetHeader = c.UserContext(), c.Set
	x.Store = func(key, value string) { c.Locals(key, value) }
	x.Body = func() string { return string(c.Body()) }
	x.Send = func(status int, body string) { err = c.Status(status).SendString(body) }
	x.Raise = func(raised error) { err = raised }
	x.SendFile = func(path string) { err = c.SendFile(path) }
	x.OwnContext = c.Context()
	x.Reroute = func(path string) {
		c.Path(path)
		err = c.RestartRouting()
	}
	x.Subrequest = func(path string) int { return fasttest.Subrequest(c.Context(), c.App().Handler(), path) }
	x.Fail = func(status int) { err = fiber.NewError(status) }
	x.Forward = func(url string) { err = proxy.Forward(url)(c) }
	x.FormValue = func(name string) string { return c.FormValue(name) }
	x.Succeeded = func() {
		c.SetUserContext(context.Background()) // as careless middleware does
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
