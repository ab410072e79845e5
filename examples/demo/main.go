// Demo starts net/http, gin, echo and fiber on loopback, each behind the same
// limit, and shows what their clients see.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
)

func main() {
	serve := flag.Bool("serve", false, "keep serving afterwards, for curl")
	flag.Parse()
	if err := run(os.Stdout, *serve); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, serve bool) error {
	servers, err := startServers()
	if err != nil {
		return err
	}
	defer stopServers(servers)
	if err := showTraffic(out, servers); err != nil {
		return err
	}
	showTimeline(out)
	if !serve {
		fmt.Fprintln(out, "\nTo try it with curl: go run ./examples/demo -serve")
		return nil
	}

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Fprintln(out, "\nServing until Ctrl-C. The fourth call within a minute is a 429:")
	for _, s := range servers {
		fmt.Fprintf(out, "  curl -i %s  # %s\n", s.url(), s.name)
	}
	<-interrupted.Done()
	return nil
}
