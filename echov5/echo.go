// Package echolimit puts Weir in front of echo v5 handlers.
//
// Register it with Use or on a route: under Pre, the route is not known yet.
package echolimit

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/nethttp"
)

// Limit is middleware with a guard of one rule, named "default". Each call
// makes a new allowance.
func Limit(limit core.Limit, key core.Key, opts ...core.Option) echo.MiddlewareFunc {
	return Middleware(core.NewGuard([]core.Rule{{Name: "default", Key: key, Limit: limit}}, opts...))
}

// Middleware lets through the requests that guard admits, and answers the rest
// itself, so that echo's error handler cannot change the response.
func Middleware(guard *core.Guard) echo.MiddlewareFunc {
	if guard == nil {
		panic("weir: echolimit.Middleware: the guard is nil")
	}
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			src := source{nethttp.Source{Request: c.Request()}, c}
			switch answer := core.Check(guard, src, nethttp.Header(c.Response().Header())); {
			case answer.Stops():
				return c.Blob(answer.Status(), "", answer.Body()) // the Content-Type is set
			case answer.Context() != nil:
				var err error
				nethttp.ServeWithContext(answer.Context(), c.Request(), func(r *http.Request) {
					c.SetRequest(r)
					err = next(c)
				})
				return err
			default:
				return next(c)
			}
		}
	}
}

// Succeeded reports that a login guard's request had the right password. Call it
// before writing the response, since it may set a cookie. Calling it twice, or
// with no login guard in front, does nothing.
func Succeeded(c *echo.Context) { nethttp.Succeeded(c.Response(), c.Request()) }

type source struct {
	nethttp.Source
	c *echo.Context
}

func (s *source) Route() string { return s.c.Path() }

func (s *source) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := s.c.Get(name); value != nil {
			return value
		}
	}
	return s.Source.Value(key)
}
