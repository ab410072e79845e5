package core

import (
	"fmt"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// String returns the limit as [ParseLimit] reads it, or "" for the zero Limit.
func (l Limit) String() string {
	s := l.spec
	if s.Kind == 0 || l.unlimited() {
		return s.Kind.String()
	}
	text := fmt.Sprintf("%d/%s", s.N, formatSpan(time.Duration(s.Per)))
	if s.Kind != algo.TokenBucket {
		text += " " + s.Kind.String()
	}
	if s.Kind.IsBucket() && (s.Kind != algo.TokenBucket || s.Size != s.N) {
		text += fmt.Sprintf(" %s %d", sizeNames[s.Kind], s.Size)
	}
	return text
}

func formatSpan(span time.Duration) string {
	for _, unit := range units {
		switch {
		case span == unit.length:
			return unit.alone
		case span%unit.length == 0:
			return fmt.Sprintf("%d%s", span/unit.length, unit.names[0])
		}
	}
	return span.String()
}

// Set parses text into l, which makes a *Limit a flag.Value.
func (l *Limit) Set(text string) error {
	parsed, err := ParseLimit(text)
	if err == nil {
		*l = parsed
	}
	return err
}

// MarshalText returns [Limit.String].
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is [ParseLimit], except that empty text is the zero Limit.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*l = Limit{}
		return nil
	}
	return l.Set(string(text))
}
