package algo

import (
	"sync"
	"sync/atomic"
	"time"
)

// MaxCalendarN is the largest n of a calendar limit, and the largest integer in a Structured Field.
const MaxCalendarN = 1e15 - 1

// Periods cuts time at midnight in a zone, every day, once a week or once a month.
type Periods struct {
	Zone *time.Location
	// Day is the day of the month on which a period starts, zero for every day, or a [DayOfWeek].
	Day int

	id     int64
	latest atomic.Pointer[[2]int64] // the bounds last asked for
}

// sunday is the first of the Days that are days of the week. It follows those of the month.
const sunday = 32

// DayOfWeek is the Day of weeks that start on a weekday.
func DayOfWeek(day time.Weekday) int { return sunday + int(day) }

// Weekday returns the day on which periods start, if they are weeks.
func (p *Periods) Weekday() (_ time.Weekday, weekly bool) {
	return time.Weekday(p.Day - sunday), p.Day >= sunday
}

type periodsName struct {
	zone string
	day  int
}

// A Spec holds the number of its Periods, so that it stays small and comparable.
// They are kept for ever, and there are at most 39 for each zone that exists.
var (
	periodsByName, periodsByID sync.Map
	lastPeriodsID              atomic.Int64
)

// LoadPeriods returns the one Periods that has this zone's name and this day.
func LoadPeriods(zone string, day int) (*Periods, error) {
	known, ok := periodsByName.Load(periodsName{zone, day})
	if !ok {
		loc, err := time.LoadLocation(zone)
		if err != nil {
			return nil, err
		}
		p := &Periods{Zone: loc, Day: day, id: lastPeriodsID.Add(1)}
		periodsByID.Store(p.id, p)
		known, _ = periodsByName.LoadOrStore(periodsName{zone, day}, p)
	}
	return known.(*Periods), nil
}

// Spec is the limit of n in each period. Its Per is only a period's usual length.
func (p *Periods) Spec(n int64) Spec {
	per := 24 * time.Hour
	if _, weekly := p.Weekday(); weekly {
		per *= 7
	} else if p.Day > 0 {
		per *= 30
	}
	return Spec{Kind: Calendar, N: n, Per: int64(per), Size: p.id}
}

// Periods returns nil unless the limit is a calendar's.
func (s Spec) Periods() *Periods {
	if s.Kind != Calendar {
		return nil
	}
	p, _ := periodsByID.Load(s.Size)
	return p.(*Periods)
}

// Around returns the bounds of the period that holds an instant: start ≤ now < end.
func (p *Periods) Around(now int64) (start, end int64) {
	if b := p.latest.Load(); b != nil && b[0] <= now && now < b[1] {
		return b[0], b[1]
	}
	today := time.Unix(0, now).In(p.Zone)
	start, end = p.start(today, -1), p.start(today, 0)
	for i := 1; end <= now; i++ {
		start, end = end, p.start(today, i)
	}
	p.latest.Store(&[2]int64{start, end})
	return start, end
}

// start returns the start of the period that begins i days, weeks or months from today's.
func (p *Periods) start(today time.Time, i int) int64 {
	year, month, day := today.Date()
	if first, weekly := p.Weekday(); weekly {
		day += 7*i + int(first-today.Weekday())
	} else if p.Day == 0 {
		day += i
	} else {
		month += time.Month(i)
		day = min(p.Day, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	}
	return p.firstReading(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)).UnixNano()
}

// firstReading finds when the zone's clocks first show a time, given in UTC, or skip past it.
// time.Date does not say which it picks of a midnight that occurs twice, or never.
func (p *Periods) firstReading(wall time.Time) time.Time {
	for from := wall.Add(-24 * time.Hour).In(p.Zone); ; {
		_, offset := from.Zone()
		_, change := from.ZoneBounds()
		at := wall.Add(-time.Duration(offset) * time.Second)
		if at.Before(from) {
			return from
		}
		// With no change ahead, ZoneBounds gives zero. On a leap year's last day it can give the past.
		if at.Before(change) || !change.After(from) {
			return at
		}
		from = change
	}
}
