package replay

import (
	"regexp"
	"strings"
)

var (
	// HAProxy puts no brackets around an IPv6 address, so the last group is the port.
	haproxyLine = regexp.MustCompile(`^(\S+):\d+ \[(\d\d/\w{3}/\d{4}:[\d:.]+)\] `)
	// A failed handshake goes on with "frontend/bind: ", and a TCP connection has three timers.
	haproxyConnection = regexp.MustCompile(`^(?:[\w.:~-]+/\S+: |[\w.:~-]+ \S+/\S+ -?\d+/-?\d+/\+?\d+ )`)
)

// readHAProxy reads `client:port [time] frontend backend/server timers …`, as "option httplog" writes it.
func readHAProxy(line string) (entry, error) {
	// This spares Common Log lines the slower pattern.
	if _, rest, _ := strings.Cut(line, " "); !strings.HasPrefix(rest, "[") {
		return entry{}, errOtherFormat
	}
	m := haproxyLine.FindStringSubmatch(line)
	if m == nil {
		return entry{}, errOtherFormat
	}
	if haproxyConnection.MatchString(line[len(m[0]):]) {
		return entry{}, errNoRequest
	}
	return entry{client: m[1], time: m[2]}, nil
}

// The port is cut off here, since after an IPv6 address it may look like one more group.
var albLine = regexp.MustCompile(`^(?:https?|h2|grpcs|wss?) (` + isoTime + `) \S+ (\S+):\d+ `)

// readALB reads an AWS Application Load Balancer's `type time balancer client:port …`.
func readALB(line string) (entry, error) {
	m := albLine.FindStringSubmatch(line)
	if m == nil {
		return entry{}, errOtherFormat
	}
	return entry{client: m[2], time: m[1]}, nil
}
