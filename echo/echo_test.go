package echolimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestARequestThatEchoRewritesIsChargedOnce(t *testing.T) {
	rewrite := middleware.Rewrite(map[string]string{"/old": "/new"})
	for _, c := range []struct {
		name, from, to string
		rewrite        echo.MiddlewareFunc
	}{
		{"Rewrite", "/old", "/new", rewrite},
		{"AddTrailingSlash", "/new", "/new/", middleware.AddTrailingSlash()},
		{"RemoveTrailingSlash", "/new/", "/new", middleware.RemoveTrailingSlash()},
	} {
		for _, guardFirst := range []bool{true, false} {
			api := core.NewGuard([]core.Rule{{Name: "calls", Key: keyfunc.IP(), Limit: core.Daily(4, nil)}}, core.WithClock(new(testkit.Clock).Now))
			route := api.With(core.Rule{Name: "route", Key: keyfunc.IP(), Limit: core.SlidingLog(9, time.Hour)})
			router, served := echo.New(), 0
			if guardFirst {
				router.Pre(echolimit.Middleware(api), c.rewrite)
			} else {
				router.Pre(c.rewrite, echolimit.Middleware(api))
			}
			router.GET(c.to, func(echo.Context) error {
				served++
				return nil
			}, echolimit.Middleware(route))
			for range 6 {
				router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.from, nil))
			}
			testkit.Equal(t, "served behind "+c.name, served, 4)
		}
	}
}

func TestLoginsBehindEchosDecompress(t *testing.T) {
	readers.RunBehindDecompression(t, func(guard *core.Guard, shape readers.Shape) http.Handler {
		router := echo.New()
		router.POST("/", func(c echo.Context) error { return c.String(http.StatusOK, shape.Bound(c.Bind)) },
			middleware.Decompress(), echolimit.Middleware(guard))
		return router
	})
}
