// Fleet starts four processes, one on each framework, that share one limit on
// Redis. It sends them parallel requests, and prints what each admitted.
//
//	redis-server --port 6399 --save "" &
//	go run ./examples/fleet -redis localhost:6399
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/examples/internal/hello"
	"github.com/weir-go/weir/keyfunc"
)

var (
	redisAddr = flag.String("redis", "", "the Redis server's `host:port` (required)")
	timeout   = flag.Duration("timeout", 100*time.Millisecond, "how long a request waits for Redis")
	instance  = flag.Int("instance", -1, "be the instance with this `number`, as the fleet's processes are")
	limit     = core.SlidingLog(100, time.Minute)
)

func main() {
	flag.TextVar(&limit, "limit", limit, "the `limit` that the fleet shares")
	flag.Parse()
	log.SetFlags(0)
	if *redisAddr == "" || *instance >= len(hello.Frameworks) {
		flag.Usage()
		os.Exit(2)
	}
	client := redis.NewClient(&redis.Options{Addr: *redisAddr})
	if err := client.Ping(context.Background()).Err(); err != nil {
		log.Fatalf("no Redis at %s: %v", *redisAddr, err)
	}
	if *instance >= 0 {
		log.Fatal(serve(hello.Frameworks[*instance], client))
	}
	if err := runFleet(); err != nil {
		log.Fatal(err)
	}
}

// serve is one instance. The prefix gives each run of the example a fresh count.
func serve(framework hello.Framework, client *redis.Client) error {
	store := redisstore.New(client, redisstore.WithTimeout(*timeout), redisstore.WithPrefix(fmt.Sprint("example-", os.Getppid())))
	guard := core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: limit}}, core.WithStore(store), core.WithName("api"))

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s/\n", l.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // which ends when the parent does
		os.Exit(0)
	}()
	return framework.Serve(l, guard)
}
