// Package replay tries limits on an access log: it runs the real algorithms on the
// log's clock, keyed by client address, and prints what each would have denied.
package replay

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/algo"
)

const usage = `Usage: weir-replay -limit LIMIT [-limit LIMIT]... [flags] [FILE]...

Reads access logs, plain or in gzip, from the files or else from standard input
(also "-"). The formats are Common and Combined Log Format, JSON lines, AWS ALB,
HAProxy, gin and W3C extended. A prefix from syslog, journalctl, Docker or
Kubernetes may stand before any of them.

`

type config struct {
	limits   []core.Limit
	files    []string
	fields   fieldNames
	ipv6Bits int
	top      int
	svg      string
}

// Main is the whole command.
func Main() {
	c, err := parseArgs(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	progress := io.Discard
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		progress = os.Stderr
	}
	if err := run(c, os.Stdin, os.Stdout, progress); err != nil {
		fmt.Fprintln(os.Stderr, "weir-replay:", err)
		os.Exit(1)
	}
}

// parseArgs prints its own errors.
func parseArgs(args []string, stderr io.Writer) (c config, err error) {
	flags := flag.NewFlagSet("weir-replay", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	flags.Func("limit", "a `limit` to try, such as '100/min burst 20'; repeat it to compare", func(text string) error {
		limit, err := core.ParseLimit(text)
		if limit.Algorithm() == algo.InFlight.String() {
			return errors.New("an in-flight limit cannot be replayed, since a log's times do not say how long requests ran")
		}
		c.limits = append(c.limits, limit)
		return err
	})
	flags.StringVar(&c.fields.client, "client-field", "", "the JSON or W3C `field` with the address, nested with dots (default Caddy's, or c-ip)")
	flags.StringVar(&c.fields.time, "time-field", "ts", "the JSON `field` with the time")
	flags.IntVar(&c.ipv6Bits, "ipv6-prefix", 64, "the `length` of the IPv6 network that is one client")
	flags.IntVar(&c.top, "top", 5, "list this `many` of the most denied clients")
	flags.StringVar(&c.svg, "svg", "", "draw requests and denials over time in this `file`")
	// Flags may follow the files, as people often add one to the end.
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		c.files = append(c.files, flags.Arg(0))
	}
	if err == nil {
		if err = c.check(); err != nil {
			fmt.Fprintln(stderr, "weir-replay:", err)
			flags.Usage()
		}
	}
	return c, err
}

func (c *config) check() error {
	switch {
	case len(c.limits) == 0:
		return errors.New("give at least one -limit")
	case c.ipv6Bits < 1 || c.ipv6Bits > 128:
		return errors.New("-ipv6-prefix must be from 1 to 128")
	case c.top < 0:
		return errors.New("-top must not be negative")
	case c.svg != "" && !strings.HasSuffix(strings.ToLower(c.svg), ".svg"):
		return fmt.Errorf("-svg would overwrite %q, which does not end in .svg", c.svg)
	default:
		return nil
	}
}

func run(c config, stdin io.Reader, out, progress io.Writer) error {
	r := newReplay(c.limits)
	logs, err := openLogs(c, stdin, &r.clients)
	defer logs.close()
	if err != nil {
		return err
	}
	for request := range inOrder(logs.merged()) {
		r.arrive(request)
		if r.requests%100_000 == 0 {
			fmt.Fprintf(progress, "\r%s requests", grouped(r.requests))
		}
	}
	fmt.Fprint(progress, "\r\x1b[K")
	if err := logs.err(); err != nil {
		return err
	}
	r.report(out, c.top)
	logs.report(out)
	if c.svg == "" {
		return nil
	}
	return os.WriteFile(c.svg, r.draw(), 0o666)
}
