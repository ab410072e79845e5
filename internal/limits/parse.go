package limits

import (
	"cmp"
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

// ParseUser reads a limit as people type it. core.ParseLimit gives the forms.
func ParseUser(text string) (algo.Spec, error) { return parse(text, true) }

// Parse is [ParseUser], except that a bare day or week is a token bucket, as it is in what stores hold.
func Parse(text string) (algo.Spec, error) { return parse(text, false) }

func parse(text string, fromUser bool) (algo.Spec, error) {
	if len(text) > maxText {
		return algo.Spec{}, fmt.Errorf("weir: a limit is at most %d bytes long, not %d", maxText, len(text))
	}
	p := parser{text: text, fromUser: fromUser}
	for _, at := range token.FindAllStringIndex(text, -1) {
		p.tokens, p.starts = append(p.tokens, strings.ToLower(text[at[0]:at[1]])), append(p.starts, at[0])
	}
	var faults problems.List
	l := p.limit(&faults)
	if p.countIsZero { // as from a constructor, its other numbers no longer matter
		l = algo.Spec{Kind: algo.Blocked}
	} else if len(faults) > 0 {
		p.failf("%s", strings.Join(faults, "; "))
	}
	if p.err != nil {
		return algo.Spec{}, fmt.Errorf("weir: limit %q: %w", text, p.err)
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
	"windowfromfirstuse": algo.FirstUseWindow,
}

// calendarUnits is the spans that could be a calendar's or a bucket's.
var calendarUnits = map[time.Duration]string{day: "day", 7 * day: "week"}

var dropJoiners = strings.NewReplacer("-", "", "_", "")
var dropGrouping = strings.NewReplacer(",", "", "_", "")

// parser is the tokens still to be read, and the first error. What it reads after
// an error is thrown away.
type parser struct {
	text   string
	tokens []string // in lower case
	starts []int    // of the tokens, in text
	err    error

	fromUser, countIsZero bool
}

func (p *parser) limit(faults *problems.List) algo.Spec {
	for _, kind := range []algo.Kind{algo.Unlimited, algo.Blocked} {
		if slices.Equal(p.tokens, []string{kind.String()}) {
			return algo.Spec{Kind: kind}
		}
	}
	n := p.count("a count, as in 100/min")
	p.countIsZero = n == 0
	p.accept("r", "req", "reqs", "request", "requests")
	if queue, ok := p.inFlight(); ok {
		return InFlight(faults, n, queue)
	}
	if p.accept("/", "per") == "" {
		p.expected(`"/" or "per" after the count, or "in-flight" and the end`)
	}
	if spec, ok := p.calendar(faults, n); ok {
		return spec
	}
	bare := len(p.tokens) == 1
	per := p.span()
	if unit, ok := calendarUnits[per]; ok && bare && p.fromUser && n > 0 {
		p.failf(`write "%d/%s calendar" for a quota that starts afresh each %[2]s, or "%[1]d/%[2]s burst %[1]d" `+
			"for a token bucket, which can admit nearly twice that in one %[2]s", n, unit)
	}
	kind, size := p.algorithm(n)
	return New(faults, kind, n, per, size)
}

// inFlight reads the rest if that is "in-flight", with or without a queue.
func (p *parser) inFlight() (queue int, ok bool) {
	words := slices.Index(p.tokens, "queue")
	if words < 0 {
		words = len(p.tokens)
	}
	name := dropJoiners.Replace(strings.Join(p.tokens[:words], ""))
	if !slices.Contains([]string{"inflight", "inflightrequests", "concurrent", "concurrentrequests"}, name) {
		return 0, false
	}
	p.skip(words)
	if p.accept("queue") != "" {
		queue = p.count("a count after queue")
	}
	if len(p.tokens) > 0 {
		p.expected("the end")
	}
	return queue, true
}

func (p *parser) count(what string) int {
	n, err := strconv.Atoi(dropGrouping.Replace(p.peek()))
	switch {
	case err == nil:
		p.skip(1)
	case errors.Is(err, strconv.ErrRange):
		p.failf("a count must be from 1 to %d, to %d in a bucket, or to %d in a calendar limit, not %s",
			maxCount, maxBucketCount, maxCalendarCount, p.peek())
	case p.atNumber():
		p.failf("a count is a whole number, not %s: use a longer span", p.peek())
	default:
		p.expected(what)
	}
	return n
}

// span reads a bare unit, or a sum such as 1h30m.
func (p *parser) span() time.Duration {
	if !p.atNumber() {
		return p.unit()
	}
	total := new(big.Rat)
	for p.atNumber() {
		amount, _ := new(big.Rat).SetString(dropGrouping.Replace(p.peek()))
		p.skip(1)
		unit := p.unit()
		if amount.Sign() < 0 {
			p.failf("the span must not be negative")
		}
		total.Add(total, amount.Mul(amount, big.NewRat(int64(unit), 1)))
	}
	span, err := strconv.ParseInt(total.FloatString(0), 10, 64)
	if err != nil {
		p.failf("the span must be from 1ms to 92 days")
	}
	return time.Duration(span)
}

func (p *parser) unit() time.Duration {
	for _, unit := range units {
		if p.accept(unit.names...) != "" {
			return unit.length
		}
	}
	if p.accept("mo", "month", "months") != "" {
		p.failf("months differ in length: write one month, or a span in days")
	}
	p.expected("a unit (ms, s, min, hour, day, week or month)")
	return 0
}

// algorithm reads the rest: a name and a size, in either order, both optional.
func (p *parser) algorithm(n int) (kind algo.Kind, size int) {
	kind = p.kind()
	sizeName := p.accept("burst", "capacity", "queue")
	if sizeName != "" {
		size = p.count("a count after " + sizeName)
	}
	if kind == 0 {
		kind = p.kind()
	}
	if len(p.tokens) > 0 && kind != 0 {
		p.expected("the end")
	} else if len(p.tokens) > 0 {
		p.expected("an algorithm (token-bucket, leaky-meter, leaky-bucket, fixed-window, window-from-first-use, " +
			"sliding-log, sliding-counter or strict-window), a burst, \"calendar\" after one day or week, or the end")
	}
	kind = cmp.Or(kind, bucketWith(sizeName))
	if sizeName == "" && kind.IsBucket() {
		size = min(max(n, 1), maxSizes[kind]) // a wrong count is one fault, not two
	} else if sizeName != sizeNames[kind] {
		p.failf("%s belongs to %v, not to %v", sizeName, bucketWith(sizeName), kind)
	}
	return kind, size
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
	for words := min(len(p.tokens), 4); words > 0; words-- {
		if kind, ok := kindsByName[dropJoiners.Replace(strings.Join(p.tokens[:words], ""))]; ok {
			p.skip(words)
			return kind
		}
	}
	return 0
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) skip(tokens int) { p.tokens, p.starts = p.tokens[tokens:], p.starts[tokens:] }

// rest is the text that is still to be read, as it was typed.
func (p *parser) rest() string {
	if len(p.starts) == 0 {
		return ""
	}
	return p.text[p.starts[0]:]
}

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

func (p *parser) expected(what string) {
	if len(p.tokens) > 0 {
		what += fmt.Sprintf(", found %q", p.peek())
	}
	p.failf("expected %s", what)
}

func (p *parser) failf(format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf(format, args...))
}
