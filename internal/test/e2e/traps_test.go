package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echo"
	fiberlimit "github.com/weir-go/weir/fiber"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

// These tests hold the traps in docs/guards.md and docs/keys.md to the frameworks.

func guardOf(n int, key core.Key) *core.Guard {
	return core.NewGuard([]core.Rule{{Name: "rule", Key: key, Limit: core.SlidingLog(n, time.Hour)}})
}

func onFiber(t *testing.T, app *fiber.App) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		response, err := app.Test(r, -1)
		testkit.NoError(t, err)
		testkit.NoError(t, response.Body.Close())
		w.WriteHeader(response.StatusCode)
	})
}

func TestRouteHasTheMethodOnlyOnServeMux(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for _, joined := range []bool{false, true} {
		key := keyfunc.Route()
		if joined {
			key = keyfunc.Join(keyfunc.Route(), keyfunc.Method())
		}
		mux, onChi, router, onEcho, app := http.NewServeMux(), chi.NewRouter(), gin.New(), echo.New(), fiber.New()
		guards := [5]*core.Guard{guardOf(1, key), guardOf(1, key), guardOf(1, key), guardOf(1, key), guardOf(1, key)}
		methods := []string{http.MethodGet, http.MethodPost}
		for _, method := range methods {
			mux.Handle(method+" /a", nethttp.Middleware(guards[0])(nothing))
			onChi.With(nethttp.Middleware(guards[1])).Method(method, "/a", nothing)
			router.Handle(method, "/a", ginlimit.Middleware(guards[2]), func(*gin.Context) {})
			onEcho.Add(method, "/a", func(echo.Context) error { return nil }, echolimit.Middleware(guards[3]))
			app.Add(method, "/a", fiberlimit.Middleware(guards[4]), func(*fiber.Ctx) error { return nil })
		}
		for name, h := range map[string]http.Handler{"ServeMux": mux, "chi": onChi, "gin": router, "echo": onEcho, "fiber": onFiber(t, app)} {
			testkit.Equal(t, name+": the GET", get(h, "/a").Code, http.StatusOK)
			w := httptest.NewRecorder()
			h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/a", nil))
			testkit.Equal(t, name+": the POST is apart", w.Code == http.StatusOK, joined || name == "ServeMux")
		}
	}
}
