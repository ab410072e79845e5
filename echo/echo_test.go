package echolimit_test

import (
	"net/http"
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	"github.com/weir-go/weir/internal/test/readers"
)

func TestLoginsBehindEchosDecompress(t *testing.T) {
	readers.RunBehindDecompression(t, func(guard *core.Guard, shape readers.Shape) http.Handler {
		router := echo.New()
		router.POST("/", func(c echo.Context) error { return c.String(http.StatusOK, shape.Bound(c.Bind)) },
			middleware.Decompress(), echolimit.Middleware(guard))
		return router
	})
}
