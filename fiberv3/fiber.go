// Package fiberlimit puts Weir in front of fiber v3 handlers.
//
// Fiber does not tell middleware when a client disconnects, so a request in a
// queue keeps its place until its turn.
package fiberlimit

import (
	"context"

	"github.com/gofiber/fiber/v3"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/fast"
)

// Limit is middleware with a guard of one rule, named "default". Each call
// makes a new allowance.
func Limit(limit core.Limit, key core.Key, opts ...core.Option) fiber.Handler {
	return Middleware(core.NewGuard([]core.Rule{{Name: "default", Key: key, Limit: limit}}, opts...))
}

// Middleware lets through the requests that guard admits, and answers the rest
// itself, so that fiber's error handler cannot change the response.
func Middleware(guard *core.Guard) fiber.Handler {
	if guard == nil {
		panic("weir: fiberlimit.Middleware: the guard is nil")
	}
	return func(c fiber.Ctx) error {
		src := source{fast.Source{Ctx: c.RequestCtx(), Server: c.App().Server()}, c}
		answer := core.Check(guard, src, fast.Response{Header: &c.Response().Header})
		if answer.Stops() {
			c.Status(answer.Status()).Response().SetBody(answer.Body())
			return nil
		}
		if answer.Context() != nil {
			c.SetContext(answer.Context())
			c.Locals(contextKey{}, answer.Context())
		}
		return c.Next()
	}
}

// contextKey keeps a login's context, since middleware often replaces fiber's whole.
type contextKey struct{}

// Succeeded reports that a login guard's request had the right password. Call it
// before writing the response, since it may set a cookie. Calling it twice, or
// with no login guard in front, does nothing.
func Succeeded(c fiber.Ctx) {
	ctx, ok := c.Locals(contextKey{}).(context.Context)
	if !ok {
		return
	}
	if cookie := core.Succeeded(ctx); cookie != "" {
		c.Response().Header.Add(fiber.HeaderSetCookie, cookie)
	}
}

type source struct {
	fast.Source
	c fiber.Ctx
}

func (s *source) Context() context.Context { return s.c.Context() }
func (s *source) Route() string            { return s.c.Route().Path }

func (s *source) Value(key any) any {
	if value := s.c.Locals(key); value != nil {
		return value
	}
	return s.Context().Value(key)
}
