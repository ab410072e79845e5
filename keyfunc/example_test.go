package keyfunc_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func ExampleIP() {
	ip := keyfunc.IP(keyfunc.TrustProxies("10.0.0.0/8"))
	handler := nethttp.Limit(core.SlidingLog(1, time.Minute), ip)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, forwarded := range []string{"203.0.113.7", "198.51.100.9, 203.0.113.7", "203.0.113.8"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "10.0.0.1:4711"
		r.Header.Set("X-Forwarded-For", forwarded)
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, forwarded)
	}
	// Output:
	// 200 203.0.113.7
	// 429 198.51.100.9, 203.0.113.7
	// 200 203.0.113.8
}
