package limits

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
)

const maxText = 200

// Parse reads a limit as people type it. core.ParseLimit gives the forms.
func Parse(text string) (algo.Spec, error) {
	if len(text) > maxText {
		return algo.Spec{}, fmt.Errorf("weir: a limit is at most %d bytes long, not %d", maxText, len(text))
	}
	p := parser(token.FindAllString(strings.ToLower(text), -1))
	l, err := p.limit()
	if err != nil {
		return algo.Spec{}, fmt.Errorf("weir: limit %q: %w", text, err)
	}
	return l, nil
}

// A token is a number, a hyphenated word, or any other mark but a separator.
var token = regexp.MustCompile(`-?(?:\d{1,3}(?:[,_]\d{3})+\b|\d+(?:\.\d+)?)|\pL+(?:[-_]\pL+)*|[^\s\pZ,;:=]`)

type spanUnit struct {
	length time.Duration
	alone  string   // how Format writes one of it
	names  []string // the first is how Format writes several
}

var units = []spanUnit{
	{day, "day", []string{"d", "day", "days"}},
	{7 * day, "week", []string{"w", "wk", "wks", "week", "weeks"}},
	{time.Hour, "hour", []string{"h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, "min", []string{"m", "min", "mins", "minute", "minutes"}},
	{time.Second, "s", []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, "ms", []string{"ms", "msec", "msecs", "milli", "millis", "millisecond", "milliseconds"}},
	{time.Microsecond, "us", []string{"us", "µs", "μs", "microsecond", "microseconds"}},
	{time.Nanosecond, "ns", []string{"ns", "nanosecond", "nanoseconds"}},
}

var kindsByName = map[string]algo.Kind{
	"tokenbucket": algo.TokenBucket, "leakymeter": algo.LeakyMeter, "leakybucket": algo.LeakyBucket,
	"fixedwindow": algo.FixedWindow, "slidinglog": algo.SlidingLog, "slidingwindow": algo.SlidingLog,
	"slidingwindowlog": algo.SlidingLog, "slidingcounter": algo.SlidingCounter,
	"slidingwindowcounter": algo.SlidingCounter, "strictwindow": algo.StrictWindow,
}

var dropJoiners = strings.NewReplacer("-", "", "_", "")

// parser is the tokens still to be read.
type parser []string

func (p *parser) limit() (algo.Spec, error) {
	if len(*p) == 1 && p.accept("unlimited") != "" {
		return algo.Spec{Kind: algo.Unlimited}, nil
	}
	n, err := p.count("a count, as in 100/min")
	if err != nil {
		return algo.Spec{}, err
	}
	p.accept("r", "req", "reqs", "request", "requests")
	if p.accept("/", "per") == "" {
		return algo.Spec{}, p.expected(`"/" or "per" after the count`)
	}
	per, err := p.span()
	if err != nil {
		return algo.Spec{}, err
	}
	kind, size, err := p.algorithm(n)
	if err != nil {
		return algo.Spec{}, err
	}
	var faults problems.List
	l := New(&faults, kind, n, per, size)
	if len(faults) > 0 {
		return algo.Spec{}, errors.New(strings.Join(faults, "; "))
	}
	return l, nil
}

func (p *parser) count(what string) (int, error) {
	n, err := strconv.Atoi(withoutGrouping(p.peek()))
	switch {
	case err == nil:
		p.skip(1)
		return n, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("a count must be from 1 to %d, not %s", maxCount, p.peek())
	case p.atNumber():
		return 0, fmt.Errorf("a count is a whole number, not %s: use a longer span", p.peek())
	default:
		return 0, p.expected(what)
	}
}

// span reads a bare unit, or a sum such as 1h30m.
func (p *parser) span() (time.Duration, error) {
	if !p.atNumber() {
		return p.unit()
	}
	total := new(big.Rat)
	for p.atNumber() {
		amount, _ := new(big.Rat).SetString(withoutGrouping(p.peek()))
		p.skip(1)
		unit, err := p.unit()
		if err != nil {
			return 0, err
		}
		if amount.Sign() < 0 {
			return 0, errors.New("the span must not be negative")
		}
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unit), 1)))
	}
	span, err := strconv.ParseInt(total.FloatString(0), 10, 64)
	if err != nil {
		return 0, errors.New("the span must be from 1ms to 92 days")
	}
	return time.Duration(span), nil
}

func (p *parser) unit() (time.Duration, error) {
	for _, unit := range units {
		if p.accept(unit.names...) != "" {
			return unit.length, nil
		}
	}
	if p.accept("mo", "month", "months") != "" {
		return 0, errors.New("months differ in length: write 30d")
	}
	return 0, p.expected("a unit (ms, s, min, hour, day or week)")
}

// algorithm reads the rest: a name and a size, in either order, both optional.
func (p *parser) algorithm(n int) (kind algo.Kind, size int, err error) {
	kind = p.kind()
	sizeName := p.accept("burst", "capacity", "queue")
	if sizeName != "" {
		if size, err = p.count("a count after " + sizeName); err != nil {
			return 0, 0, err
		}
	}
	if kind == 0 {
		kind = p.kind()
	}
	if len(*p) > 0 {
		if kind != 0 {
			return 0, 0, p.expected("the end")
		}
		return 0, 0, p.expected("an algorithm (token-bucket, leaky-meter, leaky-bucket, fixed-window, " +
			"sliding-log, sliding-counter or strict-window), a burst, or the end")
	}
	if kind == 0 {
		kind = bucketWith(sizeName)
	}
	switch {
	case sizeName == "" && kind.IsBucket():
		size = min(max(n, 1), maxCount) // a wrong count is one fault, not two
	case sizeName != sizeNames[kind]:
		return 0, 0, fmt.Errorf("%s belongs to %v, not to %v", sizeName, bucketWith(sizeName), kind)
	}
	return kind, size, nil
}

func bucketWith(sizeName string) algo.Kind {
	for kind, name := range sizeNames {
		if name == sizeName {
			return kind
		}
	}
	return algo.TokenBucket
}

// kind reads the longest run of words that names an algorithm, or returns zero.
func (p *parser) kind() algo.Kind {
	for words := min(len(*p), 3); words > 0; words-- {
		if kind, ok := kindsByName[dropJoiners.Replace(strings.Join((*p)[:words], ""))]; ok {
			p.skip(words)
			return kind
		}
	}
	return 0
}

func (p *parser) peek() string {
	if len(*p) == 0 {
		return ""
	}
	return (*p)[0]
}

func (p *parser) skip(tokens int) { *p = (*p)[tokens:] }

func (p *parser) atNumber() bool { return strings.ContainsAny(p.peek(), "0123456789") }

// accept reads and returns the next token if it is one of words.
func (p *parser) accept(words ...string) string {
	next := p.peek()
	if !slices.Contains(words, next) {
		return ""
	}
	p.skip(1)
	return next
}

func (p *parser) expected(what string) error {
	if len(*p) == 0 {
		return fmt.Errorf("expected %s", what)
	}
	return fmt.Errorf("expected %s, found %q", what, p.peek())
}

func withoutGrouping(number string) string {
	return strings.ReplaceAll(strings.ReplaceAll(number, ",", ""), "_", "")
}
