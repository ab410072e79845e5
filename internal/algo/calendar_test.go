package algo

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestPeriodsAtAwkwardMidnights(t *testing.T) {
	for _, c := range []struct {
		why, zone       string
		day             int
		now, start, end string
	}{
		{"23 hours", "Europe/Berlin", 0, "2026-03-29T12:00:00+02:00", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"},
		{"25 hours", "Europe/Berlin", 0, "2026-10-25T23:30:00+01:00", "2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00"},
		{"no midnight, west", "America/Sao_Paulo", 0, "2018-11-03T23:30:00-03:00", "2018-11-03T00:00:00-03:00", "2018-11-04T01:00:00-02:00"},
		{"no midnight, east", "Asia/Beirut", 0, "2021-03-28T01:00:00+03:00", "2021-03-28T01:00:00+03:00", "2021-03-29T00:00:00+03:00"},
		{"two midnights, west", "America/Havana", 0, "2021-11-07T00:30:00-05:00", "2021-11-07T00:00:00-04:00", "2021-11-08T00:00:00-05:00"},
		{"two midnights, east", "Asia/Amman", 0, "2021-10-29T00:30:00+03:00", "2021-10-29T00:00:00+03:00", "2021-10-30T00:00:00+02:00"},
		{"back at midnight", "America/Sao_Paulo", 0, "2018-02-17T23:30:00-03:00", "2018-02-17T00:00:00-02:00", "2018-02-18T00:00:00-03:00"},
		{"back into yesterday", "America/St_Johns", 0, "2010-11-06T23:30:00-03:30", "2010-11-07T00:00:00-02:30", "2010-11-08T00:00:00-03:30"},
		{"a day skipped", "Pacific/Apia", 0, "2011-12-31T00:00:00+14:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00"},
		{"a leap year's end", "America/New_York", 0, "2040-12-31T12:00:00-05:00", "2040-12-31T00:00:00-05:00", "2041-01-01T00:00:00-05:00"},
		{"a week of 167 hours", "Europe/Berlin", DayOfWeek(time.Monday), "2026-03-29T23:59:59+02:00", "2026-03-23T00:00:00+01:00", "2026-03-30T00:00:00+02:00"},
		{"a week with no midnight", "America/Sao_Paulo", DayOfWeek(time.Sunday), "2018-11-10T12:00:00-02:00", "2018-11-04T01:00:00-02:00", "2018-11-11T00:00:00-02:00"},
		{"a week's first day skipped", "Pacific/Apia", DayOfWeek(time.Friday), "2011-12-31T00:00:00+14:00", "2011-12-31T00:00:00+14:00", "2012-01-06T00:00:00+14:00"},
		{"a week across a new year", "UTC", DayOfWeek(time.Saturday), "2026-12-27T00:00:00Z", "2026-12-26T00:00:00Z", "2027-01-02T00:00:00Z"},
		{"a short month", "UTC", 31, "2026-02-28T00:00:00Z", "2026-02-28T00:00:00Z", "2026-03-31T00:00:00Z"},
		{"a leap day", "UTC", 30, "2028-02-28T23:59:59Z", "2028-01-30T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"a new year", "Asia/Kolkata", 15, "2027-01-14T23:59:59+05:30", "2026-12-15T00:00:00+05:30", "2027-01-15T00:00:00+05:30"},
	} {
		instant := func(text string) int64 {
			at, err := time.Parse(time.RFC3339, text)
			if err != nil {
				t.Fatal(err)
			}
			return at.UnixNano()
		}
		p, err := LoadPeriods(c.zone, c.day)
		if err != nil {
			t.Fatal(err)
		}
		if start, end := p.Around(instant(c.now)); start != instant(c.start) || end != instant(c.end) {
			t.Errorf("%s: from %v to %v", c.why, time.Unix(0, start).In(p.Zone), time.Unix(0, end).In(p.Zone))
		}
	}
}

func TestPeriodsFollowEachOtherAndStartWithANewDate(t *testing.T) {
	for _, zone := range []string{"America/Santiago", "America/Havana", "Africa/Cairo", "Australia/Lord_Howe", "Pacific/Kiritimati"} {
		for _, day := range []int{0, 1, 29, 31} {
			p, err := LoadPeriods(zone, day)
			if err != nil {
				t.Fatal(err)
			}
			_, next := p.Around(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
			for time.Unix(0, next).Year() < 2045 {
				start, end := p.Around(next)
				first := time.Unix(0, start).In(p.Zone)
				lastOfMonth := first.Add(36*time.Hour).Day() < 3 && first.Day() < day
				if start != next || first.Add(-1).Day() == first.Day() || day > 0 && first.Day() != day && !lastOfMonth {
					t.Fatalf("%s, day %d: a period starts at %v", zone, day, first)
				}
				next = end
			}
		}
	}
}
