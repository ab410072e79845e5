package headers_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func Example() {
	friendly := core.WithDenialBody(func(d headers.Denial) (string, []byte) {
		return "text/plain", fmt.Appendf(nil, "Try again in %v.", d.RetryAfter)
	})
	limit := nethttp.Limit(core.SlidingLog(1, time.Minute), keyfunc.IP(), core.WithHeaders(headers.Draft7), friendly)
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Hello.") }))

	for range 2 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Header().Get("RateLimit"), "|", w.Body)
	}
	// Output:
	// limit=1, remaining=0, reset=60 | Hello.
	// limit=1, remaining=0, reset=60 | Try again in 1m0s.
}
