package frameworks

import (
	"net"
	"net/http"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	"github.com/weir-go/weir/internal/test/suite"
)

func startEcho(l net.Listener, app suite.App) (stop func()) {
	router := echo.New()
	if app.OnError != nil {
		router.HTTPErrorHandler = func(err error, c echo.Context) { _ = c.String(app.OnError(err), "failed") }
	}
	router.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			_ = onEcho(c, app.Before)
			return next(c)
		}
	})
	for _, g := range app.Use {
		router.Use(echolimit.Middleware(g))
	}
	for _, route := range app.Routes {
		chain := echoMiddleware(app.Outside)
		for _, g := range route.Guards {
			if app.Stop == nil {
				chain = append(chain, echolimit.Middleware(g))
				continue
			}
			chain = append(chain, echolimit.MiddlewareWith(g, func(c echo.Context, stop core.Stop) error {
				return onEcho(c, func(x suite.Exchange) { app.Stop(x, stop) })
			}))
		}
		chain = append(chain, echoMiddleware(app.Inside)...)
		router.Add(route.Method, route.Path, func(c echo.Context) error { return onEcho(c, route.Handle) }, chain...)
	}
	return suite.ServeHTTP(l, app, router)
}

func echoMiddleware(kind suite.Middleware) []echo.MiddlewareFunc {
	catch := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if next(c) != nil {
				return c.NoContent(http.StatusGone)
			}
			return nil
		}
	}
	return map[suite.Middleware][]echo.MiddlewareFunc{
		suite.Catch:    {catch},
		suite.Recovery: {middleware.RecoverWithConfig(middleware.RecoverConfig{DisablePrintStack: true})},
		suite.Gzip:     {middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 4})},
		suite.Timeout:  {middleware.TimeoutWithConfig(middleware.TimeoutConfig{Timeout: suite.TimeAllowed})},
	}[kind]
}

func onEcho(c echo.Context, handle func(suite.Exchange)) (err error) {
	x := suite.OverHTTP(c.Response(), c.Request())
	x.Store = func(key, value string) { c.Set(key, value) }
	x.Raise = func(raised error) { err = raised }
	x.Fail = func(status int) { err = echo.NewHTTPError(status) }
	x.Succeeded = func() { echolimit.Succeeded(c) }
	x.SetCost = func(rule string, cost int) { echolimit.SetCost(c, rule, cost) }
	x.Begin = func(login *core.Guard, account string) (*core.Attempt, error) {
		return echolimit.Begin(login, c, account)
	}
	x.Request = func() core.Request { return echolimit.Request(c) }
	handle(x)
	return err
}
