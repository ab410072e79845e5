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

// CheckWeekday is [CheckDay] for the day on which a week starts.
func CheckWeekday(faults *problems.List, day time.Weekday) int {
	if day < time.Sunday || day > time.Saturday {
		faults.Addf("day must be from time.Sunday (0) to time.Saturday (6), not %d", day)
		day = time.Monday
	}
	return algo.DayOfWeek(day)
}

// Two zones of one name are compared in winter and in summer, in a year whose rules are settled.
var seasons = [...]time.Time{time.Date(2020, time.January, 15, 0, 0, 0, 0, time.UTC), time.Date(2020, time.July, 15, 0, 0, 0, 0, time.UTC)}

// Calendar returns a limit of n from midnight in loc on a day, which is as in [algo.Periods]. A nil loc is UTC.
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
	switch day, weekly := p.Weekday(); {
	case weekly && day == time.Monday:
		text = fmt.Sprintf("%d/week calendar", n)
	case weekly:
		text = fmt.Sprintf("%d/week from %s", n, strings.ToLower(day.String()))
	case p.Day == 0:
		text = fmt.Sprintf("%d/day calendar", n)
	case p.Day > 1:
		text += fmt.Sprintf(" from day %d", p.Day)
	}
	if p.Zone != time.UTC {
		text += " " + p.Zone.String()
	}
	return text
}

// calendarSpan matches the tokens after "per" that may be a calendar's. Its groups are the
// word "calendar" before the unit, the unit, that word after it, and a word that leads to a first day.
var calendarSpan = regexp.MustCompile(`^(?:1 )?(calendar[ _-])?(mo|months?|w|wks?|weeks?|d|days?) (calendar )?(starting |from |on )?`)

// calendar reads the rest, if it is a calendar's span, day and zone.
func (p *parser) calendar(faults *problems.List, n int) (_ algo.Spec, ok bool) {
	span := calendarSpan.FindStringSubmatch(strings.Join(p.tokens, " ") + " ")
	if span == nil {
		return algo.Spec{}, false
	}
	unit, saysCalendar, lead := span[2][0], span[1]+span[3] != "", span[4]
	if unit == 'd' && !saysCalendar || unit == 'w' && !saysCalendar && lead == "" {
		return algo.Spec{}, false
	}
	p.skip(strings.Count(strings.TrimSuffix(span[0], lead), " "))
	day := 0
	switch unit {
	case 'm':
		day = CheckDay(faults, p.startDay())
	case 'w':
		day = algo.DayOfWeek(p.startWeekday())
	}
	if p.accept("burst", "capacity", "queue") != "" || p.kind() != 0 {
		p.failf("a calendar limit has no algorithm or size: for those, write a span such as 30d")
	} else if p.accept("from") != "" {
		p.failf("only a month or a week starts from a day, and only from one")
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

// startWeekday reads "from sunday" or "starting on Sun", if it is there.
func (p *parser) startWeekday() time.Weekday {
	if p.accept("starting")+p.accept("from", "on") == "" {
		return time.Monday
	}
	for day := range time.Saturday + 1 {
		name := strings.ToLower(day.String())
		if p.accept(name, name+"s", name[:3]) != "" {
			return day
		}
	}
	p.expected("a day of the week")
	return time.Monday
}
