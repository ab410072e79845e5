package frameworks

import (
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/weir-go/weir/core"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/internal/test/suite"
)

func init() { gin.SetMode(gin.ReleaseMode) }

func startGin(l net.Listener, app suite.App) (stop func()) {
	router := gin.New()
	router.Use(func(c *gin.Context) { app.Before(overGin(c)) })
	if app.OnError != nil {
		router.Use(ginErrors(app.OnError))
	}
	for _, g := range app.Use {
		router.Use(ginlimit.Middleware(g))
	}
	for _, route := range app.Routes {
		chain := ginMiddleware(app, app.Outside)
		for _, g := range route.Guards {
			if app.Stop == nil {
				chain = append(chain, ginlimit.Middleware(g))
				continue
			}
			chain = append(chain, ginlimit.MiddlewareWith(g, func(c *gin.Context, stop core.Stop) { app.Stop(overGin(c), stop) }))
		}
		chain = append(chain, ginMiddleware(app, app.Inside)...)
		router.Handle(route.Method, route.Path, append(chain, func(c *gin.Context) { route.Handle(overGin(c)) })...)
	}
	return suite.ServeHTTP(l, app, router)
}

func overGin(c *gin.Context) suite.Exchange {
	x := suite.OverHTTP(c.Writer, c.Request)
	x.Store = func(key, value string) { c.Set(key, value) }
	x.Raise = func(err error) { _ = c.Error(err) }
	x.OwnContext = c
	x.Reroute = func(path string) {
		c.Request.URL.Path = path
		suite.Router(c.Request).(*gin.Engine).HandleContext(c)
		c.Abort()
	}
	x.Fail = c.AbortWithStatus
	x.Succeeded = func() { ginlimit.Succeeded(c) }
	x.SetCost = func(rule string, cost int) { ginlimit.SetCost(c, rule, cost) }
	x.Begin = func(login *core.Guard, account string) (*core.Attempt, error) {
		return ginlimit.Begin(login, c, account)
	}
	x.Request = func() core.Request { return ginlimit.Request(c) }
	return x
}

// ginErrors handles errors in the way that gin's documentation shows.
func ginErrors(status func(error) int) gin.HandlerFunc {
	return func(c *gin.Context) {
		c.Next()
		if len(c.Errors) > 0 && !c.Writer.Written() {
			c.JSON(status(c.Errors.Last().Err), "failed")
		}
	}
}

func ginMiddleware(app suite.App, kind suite.Middleware) []gin.HandlerFunc {
	recovery := gin.RecoveryWithWriter(io.Discard)
	if app.OnError != nil {
		recovery = gin.CustomRecoveryWithWriter(io.Discard, func(c *gin.Context, _ any) { c.AbortWithStatus(app.OnError(nil)) })
	}
	return map[suite.Middleware][]gin.HandlerFunc{
		suite.Catch:    {ginErrors(func(error) int { return http.StatusGone })},
		suite.Recovery: {recovery},
	}[kind]
}
