package frameworks

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"
	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	fiberlimit "github.com/weir-go/weir/fiber"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

// credentials is what a handler binds a login to.
type credentials interface {
	flat | nested | untagged | embedding
	account() string
}

type flat struct {
	User string `json:"user" form:"user" query:"user" xml:"user" yaml:"user"`
}

type nested struct {
	User struct {
		Email string `json:"email" form:"email" query:"email" xml:"email" yaml:"email"`
	} `json:"user" form:"user" query:"user" xml:"user" yaml:"user"`
}

// untagged is bound from a form by its field's Go name.
type untagged struct {
	UserName string `json:"user_name"`
}

type Flat = flat

type embedding struct{ Flat }

func (c untagged) account() string { return c.UserName }
func (c flat) account() string     { return c.User }
func (c nested) account() string   { return c.User.Email }

// bound ignores the binder's error, as a careless handler does.
func bound[C credentials](bind func(any) error) string {
	var c C
	_ = bind(&c)
	return c.account()
}

// reader is one way in which a handler finds the account, behind Weir.
type reader struct {
	name  string
	serve func(raw string)
}

// witness is what became of the latest request.
type witness struct {
	admitted      bool
	charged, seen string
}

func (w *witness) saw(account string) { w.admitted, w.seen = true, strings.Clone(account) }

func readersOf[C credentials](field string, w *witness) (all []reader) {
	account := keyfunc.Account(field, keyfunc.Normalize(func(name string) string {
		w.charged = name
		return name
	}))
	guard := core.NewGuard([]core.Rule{{Name: "account", Key: account, Limit: core.FixedWindow(1e9, time.Second)}})

	for name, read := range map[string]func(*http.Request) string{
		"FormValue":     func(r *http.Request) string { return r.FormValue(field) },
		"PostFormValue": func(r *http.Request) string { return r.PostFormValue(field) },
		"Query":         func(r *http.Request) string { return r.URL.Query().Get(field) },
		"json.Decoder":  func(r *http.Request) string { return bound[C](json.NewDecoder(r.Body).Decode) },
	} {
		handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { w.saw(read(r)) })
		all = append(all, overHTTP("net/http "+name, nethttp.Middleware(guard)(handler)))
	}
	gin.SetMode(gin.ReleaseMode)
	for name, read := range map[string]func(*gin.Context) string{
		"ShouldBind":      func(c *gin.Context) string { return bound[C](c.ShouldBind) },
		"ShouldBindJSON":  func(c *gin.Context) string { return bound[C](c.ShouldBindJSON) },
		"ShouldBindQuery": func(c *gin.Context) string { return bound[C](c.ShouldBindQuery) },
		"PostForm":        func(c *gin.Context) string { return c.PostForm(field) },
		"PostFormMap": func(c *gin.Context) string {
			outer, inner, isNested := strings.Cut(field, ".")
			return map[bool]string{true: c.PostFormMap(outer)[inner]}[isNested]
		},
	} {
		router := gin.New()
		router.Any("/", ginlimit.Middleware(guard), func(c *gin.Context) { w.saw(read(c)) })
		all = append(all, overHTTP("gin "+name, router))
	}
	for name, read := range map[string]func(echo.Context) string{
		"Bind":      func(c echo.Context) string { return bound[C](c.Bind) },
		"FormValue": func(c echo.Context) string { return c.FormValue(field) },
	} {
		router := echo.New()
		router.Any("/", func(c echo.Context) error { w.saw(read(c)); return nil }, echolimit.Middleware(guard))
		all = append(all, overHTTP("echo "+name, router))
	}
	for name, read := range map[string]func(*fiber.Ctx) string{
		"BodyParser":  func(c *fiber.Ctx) string { return bound[C](c.BodyParser) },
		"QueryParser": func(c *fiber.Ctx) string { return bound[C](c.QueryParser) },
		"FormValue":   func(c *fiber.Ctx) string { return c.FormValue(field) },
	} {
		router := fiber.New()
		router.All("/", fiberlimit.Middleware(guard), func(c *fiber.Ctx) error { w.saw(read(c)); return nil })
		all = append(all, overFastHTTP("fiber "+name, router.Handler()))
	}
	return all
}

func overHTTP(name string, handler http.Handler) reader {
	return reader{name, func(raw string) {
		if r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(raw))); err == nil {
			handler.ServeHTTP(httptest.NewRecorder(), r)
		}
	}}
}

func overFastHTTP(name string, handler fasthttp.RequestHandler) reader {
	return reader{name, func(raw string) {
		var ctx fasthttp.RequestCtx
		ctx.Init(new(fasthttp.Request), nil, nil)
		if ctx.Request.Read(bufio.NewReader(strings.NewReader(raw))) == nil {
			handler(&ctx)
		}
	}}
}
