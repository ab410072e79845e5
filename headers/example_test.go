package headers_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/nethttp"
)

func ExampleFormat() {
	format, _ := headers.NewFormat([]headers.Form{headers.Draft11}, []headers.Policy{{Name: "exports", Quota: 5, Window: time.Minute}})

	h := http.Header{}
	format.Allow(nethttp.Header(h), headers.Quota{Limit: 5, Remaining: 2, Reset: 11500 * time.Millisecond}, nil)
	fmt.Println(h.Get("RateLimit"))
	fmt.Println(h.Get("RateLimit-Policy"))
	// Output:
	// "exports";r=2;t=12
	// "exports";q=5;w=60
}
