// Saas is a paid API: plans in a table, a stream that is charged by its tokens, a monthly quota,
// background jobs, reports that wait for a slot, and a usage endpoint. It also has a dry run,
// a login, a metered upstream, metrics and the admin page. All of the rules are in limits.go.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/weir-go/weir/core"
)

const help = `Serving. Try:
  curl -i http://%[1]s/api/hello -H 'X-API-Key: free-key'    # or pro-key, or unpaid-key
  curl -iN http://%[1]s/api/complete -H 'X-API-Key: free-key' -d prompt='each of these words costs ten tokens'
  curl -i http://%[1]s/api/complete -H 'X-API-Key: pro-key' -d prompt=crash    # a 502, which is refunded
  curl -i -X POST http://%[1]s/api/report -H 'X-API-Key: free-key'    # takes 3 s; try four at once
  curl -i http://%[1]s/api/jobs -H 'X-API-Key: free-key' -d prompt='this runs in the background'
  curl http://%[1]s/usage -H 'X-API-Key: free-key'
  curl -i http://%[1]s/api/geocode -H 'X-API-Key: pro-key'
  curl -i http://%[1]s/login -d email=ann@example.com -d password=wrong
  curl http://%[1]s/metrics
The admin page is http://%[1]s/admin, with any user name. The password, for it and for ann, is %[2]s
`

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	file := flag.String("db", "saas.db", "keep the counts in this SQLite `file`")
	plansFile := flag.String("plans", "plans.db", "read the plans from this SQLite `file`")
	redisAddr := flag.String("redis", "", "keep the counts on the Redis server at `host:port` instead")
	password := flag.String("password", "", "the password of the user and of the operator (default random)")
	flag.Parse()

	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stopping, stop) // so that a second signal ends the process at once
	if err := run(stopping, *addr, *plansFile, *file, *redisAddr, cmp.Or(*password, rand.Text()), 10*time.Second); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then gives requests some time to finish.
func run(ctx context.Context, addr, plansFile, file, redisAddr, password string, grace time.Duration) (err error) {
	table, err := openPlans(ctx, plansFile)
	if err != nil {
		return err
	}
	defer table.Close()
	store, connection, err := openStore(ctx, file, redisAddr)
	if err != nil {
		return err
	}
	// Close bills the streams that outlast the grace, and gives up by itself if the store is out.
	defer func() { err = errors.Join(err, store.Close(context.Background()), connection.Close()) }()
	geocoder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "51.48 N, 0.00 W") }))
	defer geocoder.Close()
	s := service{newLimits(table, core.WithStore(store)), password, geocoder.URL, 100 * time.Millisecond, make(chan task, 100)}
	var worker sync.WaitGroup
	defer worker.Wait() // so that a job that is cut short is refunded before the store closes
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	worker.Go(func() { s.runTasks(ctx) })
	server := &http.Server{Addr: addr, Handler: s.routes()}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	fmt.Printf(help, addr, password)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if server.Shutdown(finishing) != nil {
		log.Print("some requests are still running")
	}
	return nil
}
