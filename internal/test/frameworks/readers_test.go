package frameworks

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	fiberlimit "github.com/weir-go/weir/fiber"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/internal/test/fasttest"
	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/nethttp"
)

var allReaders = []readers.Framework{netHTTPReaders, ginReaders, echoReaders, fiberReaders}

func TestNoReaderSeesAnAccountThatWasNotCharged(t *testing.T) { readers.Run(t, allReaders...) }
func FuzzNoReaderSeesAnAccountThatWasNotCharged(f *testing.F) { readers.Fuzz(f, allReaders...) }

func netHTTPReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(*http.Request) string{
		"FormValue":     func(r *http.Request) string { return r.FormValue(shape.Field) },
		"PostFormValue": func(r *http.Request) string { return r.PostFormValue(shape.Field) },
		"Query":         func(r *http.Request) string { return r.URL.Query().Get(shape.Field) },
		"json.Decoder":  func(r *http.Request) string { return shape.Bound(json.NewDecoder(r.Body).Decode) },
	} {
		handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { saw(read(r)) })
		all = append(all, readers.OverHTTP("net/http "+name, nethttp.Middleware(guard)(handler)))
	}
	return all
}

func ginReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	gin.SetMode(gin.ReleaseMode)
	for name, read := range map[string]func(*gin.Context) string{
		"ShouldBind":      func(c *gin.Context) string { return shape.Bound(c.ShouldBind) },
		"ShouldBindJSON":  func(c *gin.Context) string { return shape.Bound(c.ShouldBindJSON) },
		"ShouldBindQuery": func(c *gin.Context) string { return shape.Bound(c.ShouldBindQuery) },
		"PostForm":        func(c *gin.Context) string { return c.PostForm(shape.Field) },
		"PostFormMap": func(c *gin.Context) string {
			outer, inner, isNested := strings.Cut(shape.Field, ".")
			return map[bool]string{true: c.PostFormMap(outer)[inner]}[isNested]
		},
	} {
		router := gin.New()
		router.Any("/", ginlimit.Middleware(guard), func(c *gin.Context) { saw(read(c)) })
		all = append(all, readers.OverHTTP("gin "+name, router))
	}
	return all
}

func echoReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(echo.Context) string{
		"Bind":      func(c echo.Context) string { return shape.Bound(c.Bind) },
		"FormValue": func(c echo.Context) string { return c.FormValue(shape.Field) },
	} {
		router := echo.New()
		router.Any("/", func(c echo.Context) error { saw(read(c)); return nil }, echolimit.Middleware(guard))
		all = append(all, readers.OverHTTP("echo "+name, router))
	}
	for name, chain := range map[string][]echo.MiddlewareFunc{
		"before": {middleware.Decompress(), echolimit.Middleware(guard)},
		"after":  {echolimit.Middleware(guard), middleware.Decompress()},
	} {
		router := echo.New()
		router.Any("/", func(c echo.Context) error { saw(shape.Bound(c.Bind)); return nil }, chain...)
		all = append(all, readers.OverHTTP("echo Bind with Decompress "+name, router))
	}
	return all
}

func fiberReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(*fiber.Ctx) string{
		"BodyParser":  func(c *fiber.Ctx) string { return shape.Bound(c.BodyParser) },
		"QueryParser": func(c *fiber.Ctx) string { return shape.Bound(c.QueryParser) },
		"FormValue":   func(c *fiber.Ctx) string { return c.FormValue(shape.Field) },
	} {
		router := fiber.New()
		router.All("/", fiberlimit.Middleware(guard), func(c *fiber.Ctx) error { saw(read(c)); return nil })
		all = append(all, fasttest.Reader("fiber "+name, router.Handler()))
	}
	return all
}
