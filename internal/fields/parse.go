package fields

import (
	"strconv"
	"strings"
)

// reported is a quota that an upstream's response describes, if present is set.
type reported struct {
	present          bool
	remaining, reset int64 // the second in seconds from now
}

// readRateLimit returns the tightest of the field's items. Draft 7's whole field is one item.
func readRateLimit(value string) (tightest reported) {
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
			if o := parseItem(left, reset); !tightest.present || o.tighterThan(tightest.remaining, tightest.reset) {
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

func parseItem(left, reset string) reported {
	if left == "" {
		return reported{} // ParseInt would allocate its error
	}
	remaining, err := strconv.ParseInt(left, 10, 64)
	until, _ := strconv.ParseInt(reset, 10, 64)
	return reported{err == nil, remaining, until}
}

// tighterThan reports whether o has less left than another quota, or as little for longer.
func (o reported) tighterThan(remaining, reset int64) bool {
	return o.present && (o.remaining < remaining || o.remaining == remaining && o.reset > reset)
}
