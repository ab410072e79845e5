package ginlimit_test

import (
	"compress/gzip"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gin-gonic/gin/binding"

	"github.com/weir-go/weir/core"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestGinFindsKeysOfAnyType(t *testing.T) {
	type key string
	c, _ := gin.CreateTestContext(httptest.NewRecorder())
	c.Request = httptest.NewRequestWithContext(context.WithValue(t.Context(), key("user"), "from the context"), "GET", "/", nil)
	c.Set("user", "under a string")
	want := "from the context"
	if since111, ok := any(c).(interface{ Set(key, value any) }); ok {
		want = "from gin"
		since111.Set(key("user"), want)
	}
	testkit.Equal(t, "under a key of its own type", ginlimit.Request(c).Value(key("user")), any(want))
	testkit.Equal(t, "under a string", ginlimit.Request(c).Value("user"), any("under a string"))
}

// As gin-contrib/gzip does, this drops the headers and leaves ContentLength at the compressed size.
func TestLoginsBehindGinMiddlewareThatInflates(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	readers.RunBehindDecompression(t, func(guard *core.Guard, shape readers.Shape) http.Handler {
		router := gin.New()
		router.POST("/", func(c *gin.Context) {
			inflated, err := gzip.NewReader(c.Request.Body)
			testkit.NoError(t, err)
			c.Request.Body = inflated
			c.Request.Header.Del("Content-Encoding")
			c.Request.Header.Del("Content-Length")
		}, ginlimit.Middleware(guard), func(c *gin.Context) { c.String(http.StatusOK, shape.Bound(c.ShouldBind)) })
		return router
	})
}

func TestBodyThatGinKeptIsRead(t *testing.T) {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/", func(c *gin.Context) { _ = c.ShouldBindBodyWith(new(readers.Flat), binding.JSON) },
		ginlimit.Limit(core.SlidingLog(1, time.Hour), keyfunc.Account("user", keyfunc.MaxBody(20))))
	for _, c := range []struct {
		user    string
		chunked bool
		status  int
	}{{"ann", false, 200}, {"ann", true, 429}, {"bob", true, 200}, {"a name that is too long", true, 413}} {
		r := testkit.Post("203.0.113.1", "/", `{"user":"`+c.user+`"}`, "Content-Type: application/json")
		if c.chunked {
			r.ContentLength = -1
		}
		w := httptest.NewRecorder()
		router.ServeHTTP(w, r)
		testkit.Equal(t, c.user, w.Code, c.status)
	}
}
