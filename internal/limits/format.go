package limits

import (
	"fmt"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// FormatUser writes a limit as [ParseUser] reads it, or "" for the zero Spec.
func FormatUser(s algo.Spec) string {
	if s.Kind == algo.TokenBucket && s.Per == int64(day) && s.Size == s.N {
		return fmt.Sprintf("%s burst %d", Format(s), s.Size)
	}
	return Format(s)
}

// Format writes a limit as [Parse] reads it, or "" for the zero Spec. Stores keep this text, so it must not change.
func Format(s algo.Spec) string {
	switch s.Kind {
	case 0, algo.Unlimited, algo.Blocked:
		return s.Kind.String()
	case algo.InFlight:
		if s.QueuesForSlots() {
			return fmt.Sprintf("%d %v queue %d", s.N, s.Kind, s.Size)
		}
		return fmt.Sprintf("%d %v", s.N, s.Kind)
	case algo.Calendar:
		return formatCalendar(s.N, s.Periods())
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
