// Package test runs the shared suites. They are not beside the adapter because a
// user's go mod tidy loads the tests there, against any later root module.
package test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echov5"
	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/internal/test/suite"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestBehavesAsEveryFramework(t *testing.T) {
	suite.Run(t, suite.Framework{Name: "echo v5", Start: startEcho, Lacks: []suite.Middleware{suite.Cache}})
}

func TestNoReaderSeesAnAccountThatWasNotCharged(t *testing.T) { readers.Run(t, echoReaders) }

func startEcho(l net.Listener, app suite.App) (stop func()) {
	router := echo.New()
	if app.OnError != nil {
		router.HTTPErrorHandler = func(c *echo.Context, err error) { _ = c.String(app.OnError(err), "failed") }
	}
	router.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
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
			chain = append(chain, echolimit.MiddlewareWith(g, func(c *echo.Context, stop core.Stop) error {
				return onEcho(c, func(x suite.Exchange) { app.Stop(x, stop) })
			}))
		}
		chain = append(chain, echoMiddleware(app.Inside)...)
		router.Add(route.Method, route.Path, func(c *echo.Context) error { return onEcho(c, route.Handle) }, chain...)
	}
	return suite.ServeHTTP(l, app, router)
}

func echoMiddleware(kind suite.Middleware) []echo.MiddlewareFunc {
	catch := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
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
		suite.Timeout:  {middleware.ContextTimeout(suite.TimeAllowed)},
	}[kind]
}

func onEcho(c *echo.Context, handle func(suite.Exchange)) (err error) {
	x := suite.OverHTTP(c.Response(), c.Request())
	x.Store = func(key, value string) { c.Set(key, value) }
	x.Raise = func(raised error) { err = raised }
	x.Fail = func(status int) { err = echo.NewHTTPError(status, "") }
	x.Succeeded = func() { echolimit.Succeeded(c) }
	x.SetCost = func(rule string, cost int) { echolimit.SetCost(c, rule, cost) }
	x.Begin = func(login *core.Guard, account string) (*core.Attempt, error) {
		return echolimit.Begin(login, c, account)
	}
	x.Request = func() core.Request { return echolimit.Request(c) }
	handle(x)
	return err
}

func echoReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(*echo.Context) string{
		"Bind":      func(c *echo.Context) string { return shape.Bound(c.Bind) },
		"FormValue": func(c *echo.Context) string { return c.FormValue(shape.Field) },
	} {
		router := echo.New()
		router.Any("/", func(c *echo.Context) error { saw(read(c)); return nil }, echolimit.Middleware(guard))
		all = append(all, readers.OverHTTP("echo "+name, router))
	}
	for name, chain := range map[string][]echo.MiddlewareFunc{
		"before": {middleware.Decompress(), echolimit.Middleware(guard)},
		"after":  {echolimit.Middleware(guard), middleware.Decompress()},
	} {
		router := echo.New()
		router.Any("/", func(c *echo.Context) error { saw(shape.Bound(c.Bind)); return nil }, chain...)
		all = append(all, readers.OverHTTP("echo Bind with Decompress "+name, router))
	}
	return all
}

func TestLoginsBehindEchosDecompress(t *testing.T) {
	readers.RunBehindDecompression(t, func(guard *core.Guard, shape readers.Shape) http.Handler {
		router := echo.New()
		router.POST("/", func(c *echo.Context) error { return c.String(http.StatusOK, shape.Bound(c.Bind)) },
			middleware.Decompress(), echolimit.Middleware(guard))
		return router
	})
}

func TestRouteUnderPreIsALogged500(t *testing.T) {
	log, router, w := new(testkit.Log), echo.New(), httptest.NewRecorder()
	router.Pre(echolimit.Limit(core.SlidingLog(1, time.Hour), keyfunc.Route(), core.WithLogger(log.Logger())))
	router.GET("/", func(*echo.Context) error { return nil })
	router.ServeHTTP(w, testkit.Get("203.0.113.7"))
	testkit.Equal(t, "the status", w.Code, http.StatusInternalServerError)
	testkit.Contains(t, log.String(), "not with Pre")
}
