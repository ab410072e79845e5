package main

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/simulate"
)

const (
	column  = 50 * time.Millisecond
	arrival = "               ||||||||||||||||||||||||||||||"
	axis    = "0 s                 1 s                 2 s                 3 s"
)

func showTimeline(out io.Writer) {
	fmt.Fprint(out, "\nOne burst under each algorithm, on a simulated clock: # starts, . is denied, - is queued.\n\n")
	row := func(label, marks string) { fmt.Fprintf(out, "  %-28s %s\n", label, marks) }
	row("", axis)
	row("requests", arrival)
	for _, limit := range []core.Limit{
		core.TokenBucket(4, time.Second, 6),
		core.LeakyMeter(4, time.Second, 6),
		core.LeakyBucket(4, time.Second, 3),
		core.FixedWindow(4, time.Second),
		core.SlidingLog(4, time.Second),
		core.SlidingCounter(4, time.Second),
		core.StrictWindow(4, time.Second),
	} {
		row(limit.String(), timeline(limit))
	}
}

func timeline(limit core.Limit) string {
	l, marks := simulate.New(limit), bytes.Repeat([]byte{' '}, len(axis))
	for i, mark := range arrival {
		if mark != '|' {
			continue
		}
		delay, admitted := l.Arrive("", time.Unix(0, 0).Add(time.Duration(i)*column))
		if admitted {
			marks[i+int(delay/column)] = '#'
		}
		if marks[i] == ' ' {
			marks[i] = map[bool]byte{true: '-', false: '.'}[admitted]
		}
	}
	return string(bytes.TrimRight(marks, " "))
}
