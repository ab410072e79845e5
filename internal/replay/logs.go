package replay

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLine = 1 << 20

var errLongLine = errors.New("it is longer than 1 MiB")

// request is one line of a log.
type request struct {
	at     int64 // in Unix nanoseconds
	client int
}

// logFile is a log that is being read.
type logFile struct {
	name     string
	file     io.Closer
	lines    *bufio.Reader
	parser   *parser
	ipv6Bits int
	clients  *clients
	head     request // the earliest that has not been replayed

	line, read, unread int
	firstFault         error // of a line
	firstMessage       error // shown only if the file has no request
	failure            error // of the file
}

type logs []*logFile

func openLogs(c config, stdin io.Reader, known *clients) (all logs, err error) {
	if len(c.files) == 0 {
		c.files = []string{"-"}
	}
	for _, name := range c.files {
		l, text := &logFile{name: name, parser: newParser(c.fields), ipv6Bits: c.ipv6Bits, clients: known}, io.NopCloser(stdin)
		if name == "-" {
			l.name = "standard input"
		} else if text, err = os.Open(name); err != nil {
			return all, err
		}
		l.file, all = text, append(all, l)
		l.lines, err = decoded(text)
		if err != nil {
			return all, fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return all, nil
}

// decoded undoes gzip, whatever the file's name, and the UTF-16 that PowerShell saves.
func decoded(file io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReader(file)
	file = buffered
	if start, err := buffered.Peek(2); string(start) == "\x1f\x8b" {
		if file, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxLine), nil
}

func (all logs) close() {
	for _, l := range all {
		_ = l.file.Close() // it was only read
	}
}

// merged goes by time, so that it suits rotated logs in any order, and the logs of several servers.
func (all logs) merged() iter.Seq[request] {
	return func(yield func(request) bool) {
		unfinished := slices.DeleteFunc(slices.Clone(all), func(l *logFile) bool { return !l.advance() })
		for len(unfinished) > 0 {
			first := slices.MinFunc(unfinished, func(a, b *logFile) int { return cmp.Compare(a.head.at, b.head.at) })
			if !yield(first.head) {
				return
			}
			if !first.advance() {
				unfinished = slices.DeleteFunc(unfinished, func(l *logFile) bool { return l == first })
			}
		}
	}
}

// advance makes the next readable line the head, if there is one, and counts the others.
func (l *logFile) advance() bool {
	for l.failure == nil {
		line, err := l.lines.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = l.lines.ReadSlice('\n')
		}
		l.line, l.failure = l.line+1, err
		if tooLong {
			l.skip(errLongLine)
			continue
		}
		l.head, err = l.parse(strings.TrimRight(strings.TrimLeft(string(line), "\uFEFF \t"), "\r\n"))
		if err == nil {
			l.read++
			return true
		}
		l.skip(err)
	}
	for range l.parser.container {
		l.skip(errors.New("the file ends before the line's last piece"))
	}
	return false
}

func (l *logFile) parse(line string) (r request, err error) {
	var client string
	client, r.at, err = l.parser.parse(line)
	if err == nil {
		r.client, err = l.clients.number(client, l.ipv6Bits)
	}
	return r, err
}

func (l *logFile) skip(cause error) {
	if errors.Is(cause, errNoEntry) {
		return
	}
	first := &l.firstMessage
	if !errors.Is(cause, errNoRequest) {
		first, l.unread = &l.firstFault, l.unread+1
	}
	if *first == nil {
		*first = fmt.Errorf("line %d: %w", l.line, cause)
	}
}

// err passes over an empty file beside others, as a log is just after rotation.
func (all logs) err() error {
	read := 0
	for _, l := range all {
		read += l.read
		if !errors.Is(l.failure, io.EOF) {
			return fmt.Errorf("%s, at line %d: %w", l.name, l.line, l.failure)
		}
		if cause := cmp.Or(l.firstFault, l.firstMessage); l.read == 0 && cause != nil {
			return fmt.Errorf("%s has no readable line; %w", l.name, cause)
		}
	}
	if read == 0 {
		return fmt.Errorf("%s is empty, or has only headings", all[0].name)
	}
	return nil
}

func (all logs) report(out io.Writer) {
	for _, l := range all {
		if l.unread > 0 {
			fmt.Fprintf(out, "\nUnreadable lines in %s: %s. The first is %v.\n", l.name, grouped(l.unread), l.firstFault)
		}
	}
}
