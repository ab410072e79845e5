package limits

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/problems"
)

// CheckDay returns a day that is in range, so that other faults can still be found.
func CheckDay(faults *problems.List, day int) int {
	if day < 1 || day > 31 {
		faults.Addf("day must be from 1 to 31, not %d", day)
		return 1
	}
	return day
}

// Two zones of one name are compared in winter and in summer, in a year whose rules are settled.
var seasons = [...]time.Time{time.Date(2020, time.January, 15, 0, 0, 0, 0, time.UTC), time.Date(2020, time.July, 15, 0, 0, 0, 0, time.UTC)}

// Calendar returns a limit of n from midnight in loc on a day of each month, or on every day if that is zero. A nil loc is UTC.
func Calendar(faults *problems.List, n, day int, loc *time.Location) algo.Spec {
	if loc == nil {
		loc = time.UTC
	}
	name := loc.String()
	if loc == time.Local { // under $TZ it has another name
		name = "Local"
	}
	spec, periods := calendar(faults, n, day, name)
	if periods == nil || loc == time.UTC {
		return spec
	}
	for _, t := range seasons {
		_, given := t.In(loc).Zone()
		if _, loaded := t.In(periods.Zone).Zone(); given != loaded {
			faults.Addf("the zone %q is not the one that time.LoadLocation gives for that name; load it with that function, or use time.UTC", name)
			break
		}
	}
	return spec
}

// calendar returns nil periods if the zone is at fault.
func calendar(faults *problems.List, n, day int, zone string) (algo.Spec, *algo.Periods) {
	if n < 1 || int64(n) > algo.MaxCalendarN {
		faults.Addf("n must be from 1 to %d, not %d", int64(algo.MaxCalendarN), n)
	}
	if strings.EqualFold(zone, "Local") || strings.EqualFold(zone, "localtime") {
		faults.Addf("the zone must not be Local, which differs between machines: name one, such as Europe/Berlin")
		return algo.Spec{}, nil
	}
	if zone != "" && !strings.Contains(zone, ".") && !strings.Contains(zone, "//") { // a zone's path has one spelling
		if periods, err := algo.LoadPeriods(zone, day); err == nil {
			return periods.Spec(int64(n)), periods
		}
	}
	faults.Addf("the zone %q does not load: write a name such as Europe/Berlin, in its own letter case, "+
		"and import time/tzdata where the system has no zones", zone)
	return algo.Spec{}, nil
}

func formatCalendar(n int64, p *algo.Periods) string {
	text := fmt.Sprintf("%d/month", n)
	if p.Day == 0 {
		text = fmt.Sprintf("%d/day calendar", n)
	} else if p.Day > 1 {
		text += fmt.Sprintf(" from day %d", p.Day)
	}
	if p.Zone != time.UTC {
		text += " " + p.Zone.String()
	}
	return text
}

// calendarSpan matches the tokens after "per" that make a limit a calendar's.
var calendarSpan = regexp.MustCompile(`^(?:(?:1 )?(?:calendar[ _-])?(mo|months?)(?: calendar)?|(?:1 )?calendar[ _-]days?|(?:1 )?(?:d|days?) calendar) `)

// calendar reads the rest, if it is a calendar's span, day and zone.
func (p *parser) calendar(faults *problems.List, n int) (_ algo.Spec, ok bool) {
	span := calendarSpan.FindStringSubmatch(strings.Join(p.tokens, " ") + " ")
	if span == nil {
		return algo.Spec{}, false
	}
	p.skip(strings.Count(span[0], " "))
	day := 0
	if span[1] != "" {
		day = CheckDay(faults, p.startDay())
	}
	if p.accept("burst", "capacity", "queue") != "" || p.kind() != 0 {
		p.failf("a calendar limit has no algorithm or size: for those, write a span such as 30d")
	} else if p.accept("from") != "" {
		p.failf("only a month starts from a day, and only from one")
	}
	p.accept("in")
	zone := strings.TrimFunc(p.rest(), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`()"',;`, r) })
	if zone == "" || strings.EqualFold(zone, "UTC") {
		zone = "UTC"
	}
	spec, _ := calendar(faults, n, day, zone)
	return spec, true
}

// startDay reads "from day 15" or "on the 15th", if it is there.
func (p *parser) startDay() int {
	before := len(p.tokens)
	p.accept("starting")
	p.accept("from", "on")
	p.accept("day", "the")
	if len(p.tokens) == before {
		return 1
	}
	day := p.count("a day of the month")
	p.accept("st", "nd", "rd", "th")
	return day
}
