// Package ginlimit puts Weir in front of gin handlers.
//
// Gin skips middleware for routes registered before Use, so call Use first.
package ginlimit

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/nethttp"
)

// Limit is middleware with a guard of one rule, named "default". Each call
// makes a new allowance.
func Limit(limit core.Limit, key core.Key, opts ...core.Option) gin.HandlerFunc {
	return Middleware(core.NewGuard([]core.Rule{{Name: "default", Key: key, Limit: limit}}, opts...))
}

// Middleware lets through the requests that guard admits, and answers and
// aborts the rest.
func Middleware(guard *core.Guard) gin.HandlerFunc {
	if guard == nil {
		panic("weir: ginlimit.Middleware: the guard is nil")
	}
	return func(c *gin.Context) {
		switch answer := core.Check(guard, source{nethttp.Source{Request: c.Request}, c}, nethttp.Header(c.Writer.Header())); {
		case answer.Stops():
			c.Abort()
			c.Status(answer.Status())
			_, _ = c.Writer.Write(answer.Body()) // nothing can be done for a client that has gone
		case answer.Context() != nil:
			nethttp.ServeWithContext(answer.Context(), c.Request, func(r *http.Request) {
				c.Request = r
				c.Next()
			})
		}
	}
}

// Succeeded reports that a login guard's request had the right password. Call it
// before writing the response, since it may set a cookie. Calling it twice, or
// with no login guard in front, does nothing.
func Succeeded(c *gin.Context) { nethttp.Succeeded(c.Writer, c.Request) }

type source struct {
	nethttp.Source
	c *gin.Context
}

func (s *source) Route() string { return s.c.FullPath() }

func (s *source) Value(key any) any {
	if value, ok := s.c.Get(key); ok {
		return value
	}
	return s.Source.Value(key)
}
