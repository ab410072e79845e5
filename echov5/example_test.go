package echolimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/weir-go/weir/core"
	echolimit "github.com/weir-go/weir/echov5"
	"github.com/weir-go/weir/keyfunc"
)

func ExampleLimit() {
	r := echo.New()
	r.Use(echolimit.Limit(core.SlidingLog(2, time.Minute), keyfunc.IP()))
	r.GET("/", func(c *echo.Context) error { return c.String(http.StatusOK, "hello") })

	for range 3 {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("RateLimit"))
	}
	// Output:
	// 200 "default";r=1;t=60
	// 200 "default";r=0;t=60
	// 429 "default";r=0;t=60
}
