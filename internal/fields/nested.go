package fields

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/weir-go/weir/headers"
)

// When guards are nested, the outer one has already written its fields. They
// are read back from the response, so that no request has to carry state.

// outer is the quota that a response describes already, if present is set.
type outer struct {
	present          bool
	remaining, reset int64 // the second in seconds from now
}

func readOuter(r headers.Response, unixNano int64) outer {
	if o := readRateLimit(r.Get(rateLimit)); o.present {
		return o
	}
	left, reset := cmp.Or(r.Get(draftLeft), r.Get(xLeft)), r.Get(draftReset)
	var since int64
	if reset == "" {
		reset = r.Get(xReset)
		if r.Get(xUsed) != "" {
			since = unixNano / int64(time.Second)
		}
	}
	o := parseOuter(left, reset)
	o.reset -= since
	return o
}

func parseOuter(left, reset string) outer {
	if left == "" {
		return outer{} // ParseInt would allocate its error
	}
	remaining, err := strconv.ParseInt(left, 10, 64)
	until, _ := strconv.ParseInt(reset, 10, 64)
	return outer{err == nil, remaining, until}
}

func describesQuota(r headers.Response) bool { return r.Get(policyField) != "" || r.Get(xLeft) != "" }

// tighterThan reports whether o has less left than another quota, or as little for longer.
func (o outer) tighterThan(remaining, reset int64) bool {
	return o.present && (o.remaining < remaining || o.remaining == remaining && o.reset > reset)
}

// readRateLimit returns the tightest of the field's items. Draft 7's whole field is one item.
func readRateLimit(value string) (tightest outer) {
	var left, reset string
	for value != "" {
		var part string
		var ended bool
		part, value, ended = cutPart(value)
		switch name, number, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "r", "a":
			left = number
		case "t", "w":
			reset = number
		case "remaining":
			left, ended = number, false
		case "reset":
			reset, ended = number, false
		case "limit":
			ended = false
		}
		if ended || value == "" {
			if o := parseOuter(left, reset); !tightest.present || o.tighterThan(tightest.remaining, tightest.reset) {
				tightest = o
			}
			left, reset = "", ""
		}
	}
	return tightest
}

// cutPart cuts at the first semicolon or comma that is not in quotes.
func cutPart(value string) (part, rest string, comma bool) {
	for i, quoted := 0, false; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == ';' || c == ','):
			return value[:i], value[i+1:], c == ','
		}
	}
	return value, "", false
}

// erase removes an outer guard's fields, since the inner one's may be in another form.
func (s *Scratch) erase() {
	for _, name := range quotaFields {
		s.add(name, "")
	}
}
