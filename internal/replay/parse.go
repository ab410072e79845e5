package replay

import (
	"errors"
	"strings"
)

var (
	// errOtherFormat is a reader's answer to a line that is not its own.
	errOtherFormat = errors.New("it is in none of the formats read: Common or Combined Log Format, JSON lines, AWS ALB, HAProxy, gin, or W3C extended after its #Fields line")
	// errNoRequest marks a message that a server writes among its requests.
	errNoRequest = errors.New("it is a server's message, not a request")
	// errNoEntry marks a blank line, a heading, or a piece of a line that goes on.
	errNoEntry = errors.New("it holds no entry")
)

// entry is a request's client and time, as the log writes them.
type entry struct{ client, time string }

// fieldNames says where the formats that name their fields hold an entry.
type fieldNames struct{ client, time string }

// parser reads the lines of one file, in any of the formats.
type parser struct {
	container containerLog
	// readers match from the start of a line and never search it, since a client
	// can put what looks like any format in its path or user agent.
	readers []func(line string) (entry, error)

	// Neighbouring lines mostly have one time.
	lastText string
	lastTime int64
}

func newParser(names fieldNames) *parser {
	w3c := &w3cLog{clientField: names.client}
	// The loosest formats come last.
	return &parser{container: containerLog{}, readers: []func(string) (entry, error){jsonLog(names).read, readGin, readALB, readHAProxy, w3c.read, readCommon}}
}

// parse returns a line's client as it is written, and its time in Unix nanoseconds.
func (p *parser) parse(line string) (client string, at int64, err error) {
	if line, err = p.container.unwrap(line); err != nil {
		return "", 0, err
	}
	e, err := p.read(withoutPrefixes(line))
	if err == nil && (e.time != p.lastText || e.time == "") {
		if at, err = parseTime(e.time); err == nil {
			p.lastText, p.lastTime = e.time, at
		}
	}
	return e.client, p.lastTime, err
}

func (p *parser) read(line string) (entry, error) {
	switch {
	case line == "" || isJournalHeading(line):
		return entry{}, errNoEntry
	case strings.Contains(line, "\x00"):
		return entry{}, errors.New("it has NUL bytes, so it is binary or UTF-16; save it as UTF-8, plain or in gzip")
	case strings.Contains(line, "\r"):
		return entry{}, errors.New("it has a carriage return inside; lines must end in LF or CRLF")
	}
	for _, read := range p.readers {
		if e, err := read(line); !errors.Is(err, errOtherFormat) {
			return e, err
		}
	}
	return entry{}, errOtherFormat
}
