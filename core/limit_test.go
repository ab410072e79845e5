package core_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/testkit"
)

const day = 24 * time.Hour

var spellings = map[core.Limit][]string{
	core.TokenBucket(100, time.Minute, 100):              {"100/min", "100/m", " 100 / MIN\r\n", "100 per minute", "100 requests per Minute", "100r/m", "100/60s", "100/1m token-bucket", "100\u00a0per\u00a0min"},
	core.TokenBucket(100, time.Minute, 10):               {"100/min burst 10", "100 per minute, burst=10", "100/min  Burst: 10", "100/mins token_bucket burst 10"},
	core.TokenBucket(10000, day, 10000):                  {"10000/day burst 10000", "10,000 per day token bucket", "10000/1d", "10_000/24h", "10000/1 days"},
	core.TokenBucket(2, 500*time.Millisecond, 2):         {"2/500ms", "2/0.5s", "2 per 500 milliseconds"},
	core.SlidingLog(5, 15*time.Minute):                   {"5/15m sliding-log", "5 per 15 minutes Sliding_Window", "5/15min sliding log"},
	core.FixedWindow(1000, time.Hour):                    {"1000/hour fixed-window", "1000/h FIXED_WINDOW", "1000 per hr fixedwindow"},
	core.SlidingCounter(7, 90*time.Minute):               {"7/90m sliding-counter", "7/1h30m sliding-window-counter", "7/1.5 hours sliding counter"},
	core.StrictWindow(9, 30*day):                         {"9/30d strict-window", "9 per 30 days strict_window"},
	core.LeakyBucket(10, time.Second, 50):                {"10/s leaky-bucket queue 50", "10/sec queue 50", "10 per second queue 50 leaky_bucket"},
	core.LeakyMeter(10, time.Second, 50):                 {"10/s leaky-meter capacity 50", "10/s capacity 50"},
	core.FromRate(rate.Inf, 0):                           {"unlimited", " Unlimited "},
	core.Blocked():                                       {"blocked", "BLOCKED\n", "0/min", "0/min burst 0", "0/day", "0/hour sliding-log", "0/month", "0 in-flight"},
	core.InFlight(10):                                    {"10 in-flight", "10 In Flight", "10 inflight", "10 requests in_flight", "10 concurrent requests"},
	core.Monthly(10000, 1, nil):                          {"10000/month", "10,000 requests per Month", "10000/mo", "10000/1 month utc", "10000 per calendar month", "10000/month from day 1 UTC"},
	core.Monthly(1e15-1, 15, zone("America/New_York")):   {"999999999999999/month from day 15 America/New_York", "999_999_999_999_999 per month, starting on the 15th, in America/New_York\r\n"},
	core.Monthly(7, 1, zone("Etc/GMT+5")):                {"7/month Etc/GMT+5", "7/MONTH (Etc/GMT+5)"},
	core.TokenBucket(5, 7*day, 5):                        {"5/7d", "5/1 week", "5/week burst 5"},
	core.TokenBucket(1e12, time.Second, 1e12):            {"1000000000000/s"},
	core.WindowFromFirstUse(5, day):                      {"5/day window-from-first-use", "5 per day, window from first use", "5/24h WINDOW_FROM_FIRST_USE"},
	core.Weekly(500, time.Monday, nil):                   {"500/week calendar", "500 per calendar week", "500/wk from Mon UTC", "500/1w calendar"},
	core.Weekly(500, time.Monday, zone("Asia/Tokyo")):    {"500/week calendar Asia/Tokyo"},
	core.Weekly(500, time.Sunday, zone("Europe/Berlin")): {"500/week from sunday Europe/Berlin", "500 per calendar-week, starting on Sundays, in Europe/Berlin"},
	core.Daily(500, nil):                                 {"500/day calendar", "500 per calendar day", "500/1d Calendar UTC"},
	core.Daily(500, zone("America/Port-au-Prince")):      {"500/day calendar America/Port-au-Prince", "500 / calendar-day,\u00a0America/Port-au-Prince\u00a0"},
	core.InFlightQueue(10, 50):                           {"10 in-flight queue 50", "10 In Flight, queue=50", "10 concurrent requests queue 50"},
}

func TestParseLimitReadsWhatPeopleType(t *testing.T) {
	for want, texts := range spellings {
		testkit.Equal(t, "String", want.String(), texts[0])
		for _, text := range texts {
			if got, err := core.ParseLimit(text); got != want || err != nil {
				t.Errorf("ParseLimit(%q) = %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestParseLimitNamesTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                            "a count",
		"100":                         `"/" or "per"`,
		"100/":                        "a unit",
		"100/60":                      "a unit",
		"100/fortnight":               `"fortnight"`,
		"100/3 months":                "a span in days",
		"100/month sliding-log":       "30d",
		"100/month from day 32":       "day must be",
		"100/month from day":          "a day of the month",
		"100/month Mars/Olympus":      `"Mars/Olympus" does not load`,
		"100/month ../UTC":            "does not load",
		"100/month local":             "must not be Local",
		"100/day calendar from day 2": "only a month",
		"100/day Europe/Berlin":       `"calendar" after one day`,
		"100/hour calendar":           `"calendar" after one day`,
		"1000000000000000/month":      "from 1 to 999999999999999",
		"0/fortnight":                 `"fortnight"`,
		"100/week from someday":       "a day of the week",
		"100/week from day 2":         "a day of the week",
		"100/week calendar burst 5":   "no algorithm or size",
		"100/week Europe/Berlin":      `"calendar" after one day or week`,
		"1000000000001/s":             "from 1 to 1000000000000,",
		"1000000001/s fixed-window":   "from 1 to 1000000000,",
		"5 in-flight queue":           "a count after queue",
		"5 in-flight queue -1":        "queue must be from 0",
		"5 in-flight queue 2 more":    "expected the end",
		"5 in-flight burst 2":         `"in-flight" and the end`,
		"5/100d":                      "not 100 days",
		"-5/min":                      "n must be from 1",
		"1.5/s":                       "whole number",
		"99999999999999999999/s":      "from 1 to 1000000000",
		"1/93d":                       "92 days",
		"1/0s":                        "from 1ms",
		"1/min burst":                 "a count after burst",
		"1/min burst 0":               "burst must be",
		"1/min fixed-window burst 5":  "burst belongs to token-bucket",
		"1/min slidng-log":            `"slidng-log"`,
		strings.Repeat("1", 1<<20):    "at most 200 bytes",
	} {
		if _, err := core.ParseLimit(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseLimit(%.30q) = %v, want it to mention %s", text, err, cause)
		}
	}
}

func TestBareDayOrWeekIsRefusedWithBothSpellings(t *testing.T) {
	for unit, texts := range map[string][]string{
		"day":  {"500/day", "500/d", "500 requests per DAY", " 500 / days,\n"},
		"week": {"500/week", "500/w", "500r/wk", "500 per weeks"},
	} {
		for _, text := range texts {
			_, err := core.ParseLimit(text)
			testkit.Contains(t, fmt.Sprint(err), `"500/`+unit+` calendar"`, `"500/`+unit+` burst 500"`)
		}
	}
}

func TestLimitInAColumn(t *testing.T) {
	for limit, texts := range spellings {
		value, err := limit.Value()
		testkit.NoError(t, err)
		for _, column := range []any{value, []byte(texts[0])} {
			var scanned core.Limit
			testkit.NoError(t, scanned.Scan(column))
			testkit.Equal(t, "scanned", scanned, limit)
		}
	}
	for _, column := range []any{nil, "", []byte{}} {
		scanned := core.Unlimited()
		testkit.NoError(t, scanned.Scan(column))
		testkit.Equal(t, "an empty column", scanned, core.Limit{})
	}
	if value, err := (core.Limit{}).Value(); value != nil || err != nil {
		t.Errorf("the zero Limit is written as %v, %v", value, err)
	}
	for column, cause := range map[any]string{int64(100): "must hold text", "lots": "expected a count"} {
		kept := core.Unlimited()
		testkit.Contains(t, fmt.Sprint(kept.Scan(column)), cause)
		testkit.Equal(t, "after a failed scan", kept, core.Unlimited())
	}
}

func FuzzParseLimit(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := core.ParseLimit(text)
		if err != nil {
			return
		}
		if again, err := core.ParseLimit(limit.String()); again != limit {
			t.Errorf("%q is written %q, which reads as %v, %v", text, limit, again, err)
		}
		if limit == core.Blocked() || limit.Algorithm() == "in-flight" {
			return
		}
		if d, err := core.NewLimiter(limit, core.WithMemoryStore(), core.WithMaxKeys(1)).Allow(t.Context(), ""); !d.Allowed {
			t.Errorf("%v denies a first call: %v", limit, err)
		}
	})
}

func TestLimitRoundTrips(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	limits := slices.AppendSeq([]core.Limit{{}}, maps.Keys(spellings))
	for _, unit := range []time.Duration{1, time.Microsecond, time.Second, time.Hour, day, 7 * day} {
		span := time.Duration(rng.Int64N(int64(70*day))).Truncate(unit) + 7*day
		limits = append(limits, conformance.Limits(1+rng.IntN(1e9), span)...)
	}
	for _, limit := range limits {
		var decoded, flagged core.Limit
		text, err := json.Marshal(limit)
		testkit.NoError(t, err)
		testkit.NoError(t, json.Unmarshal(text, &decoded))
		testkit.Equal(t, "through JSON", decoded, limit)
		if limit != (core.Limit{}) {
			flags := flag.NewFlagSet("", flag.ContinueOnError)
			flags.Var(&flagged, "limit", "")
			testkit.NoError(t, flags.Parse([]string{"-limit", limit.String()}))
			testkit.Equal(t, "through a flag", flagged, limit)
		}
	}
}

func TestConstructorsNameEveryWrongArgument(t *testing.T) {
	isWrong(t, core.TokenBucket(0, -time.Second, 0), "TokenBucket", "n must", "per must", "burst must")
	isWrong(t, core.LeakyMeter(1, time.Second, -1), "capacity must")
	isWrong(t, core.LeakyBucket(1, time.Second, 0), "queue must")
	isWrong(t, core.FixedWindow(1, 60), "window must", "60ns")
	isWrong(t, core.SlidingLog(1, 93*day), "window must")
	isWrong(t, core.SlidingCounter(1e9+1, day), "n must")
	isWrong(t, core.TokenBucket(1e12+1, day, 1e12+1), "n must", "burst must")
	isWrong(t, core.WindowFromFirstUse(1e9+1, 0), "WindowFromFirstUse", "n must", "window must")
	isWrong(t, core.StrictWindow(-1, day), "n must")
	for _, r := range []float64{0, -1, math.NaN(), 1e-9, 1e13} {
		isWrong(t, core.FromRate(rate.Limit(r), 1), "rate must")
	}
}

func TestFromRateFindsTheFraction(t *testing.T) {
	for r, want := range map[rate.Limit]core.Limit{
		10:                                  core.TokenBucket(10, time.Second, 5),
		1 << 30:                             core.TokenBucket(1<<30, time.Second, 5),
		0.5:                                 core.TokenBucket(30, time.Minute, 5),
		100.0 / 60:                          core.TokenBucket(100, time.Minute, 5),
		rate.Every(7 * time.Second):         core.TokenBucket(1, 7*time.Second, 5),
		rate.Every(1300 * time.Millisecond): core.TokenBucket(1, 1300*time.Millisecond, 5),
		rate.Every(92 * day):                core.TokenBucket(1, 92*day, 5),
	} {
		testkit.Equal(t, "FromRate", core.FromRate(r, 5), want)
	}
}
