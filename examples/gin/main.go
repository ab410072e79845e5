// This is the smallest gin server with a limit: 100 requests a minute for
// each address, in bursts of up to 20.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/weir-go/weir/core"
	ginlimit "github.com/weir-go/weir/gin"
	"github.com/weir-go/weir/keyfunc"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()

	r := gin.New()
	r.Use(ginlimit.Limit(core.TokenBucket(100, time.Minute, 20), keyfunc.IP()))
	r.GET("/", func(c *gin.Context) { c.String(http.StatusOK, "hello\n") })
	log.Fatal(r.Run(*addr))
}
