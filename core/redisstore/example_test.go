package redisstore_test

import (
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

// This needs a server, so it is compiled but not run.
func Example() {
	store := redisstore.New(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
	limit := nethttp.Limit(core.TokenBucket(100, time.Minute, 20), keyfunc.IP(), core.WithStore(store), core.WithName("api"))
	http.Handle("/", limit(http.NotFoundHandler()))
}
