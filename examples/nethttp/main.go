// This is the smallest net/http server with a limit: 100 requests a minute for
// each address, in bursts of up to 20.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	limit := nethttp.Limit(core.TokenBucket(100, time.Minute, 20), keyfunc.IP())
	log.Fatal(http.ListenAndServe(*addr, limit(mux)))
}
