package memory

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// onMachine runs f at 10:00:00 UTC, with a Memory and a way to set the machine's wall clock.
func onMachine(t *testing.T, f func(t *testing.T, m *Memory, set func(by time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(10 * time.Hour)
		m, off := New(nil, 100, nil), time.Duration(0)
		m.wall.read = func(t time.Time) int64 { return t.Add(off).UnixNano() }
		f(t, m, func(by time.Duration) {
			time.Sleep(time.Millisecond)
			off += by - time.Millisecond
		})
	})
}

func daily(t *testing.T, n int64) algo.Spec {
	days, err := algo.LoadPeriods("UTC", 0)
	if err != nil {
		t.Fatal(err)
	}
	return days.Spec(n)
}

func TestOnlyAlignedLimitsFollowTheWallClock(t *testing.T) {
	const hour, ms = time.Hour, time.Millisecond
	hourly := func(kind algo.Kind) algo.Spec { return algo.Spec{Kind: kind, N: 1, Per: int64(hour), Size: 1} }
	for _, c := range []struct {
		limit    algo.Spec
		by, wait time.Duration
	}{
		{daily(t, 1), 5 * hour, 9 * hour},
		{daily(t, 1), -5 * hour, 19 * hour},
		{daily(t, 1), -11 * hour, 25 * hour},
		{daily(t, 1), 14 * hour, 0},
		{hourly(algo.FixedWindow), hour / 4, 3 * hour / 4},
		{hourly(algo.FixedWindow), 8 * hour, 0},
		{hourly(algo.FixedWindow), -50*hour - hour/4, hour + hour/4},
		{hourly(algo.TokenBucket), 8 * hour, hour - ms},
		{hourly(algo.TokenBucket), -8 * hour, hour - ms},
		{hourly(algo.SlidingLog), 8 * hour, hour - ms},
		{hourly(algo.SlidingCounter), 8 * hour, 2*hour - ms},
	} {
		onMachine(t, func(t *testing.T, m *Memory, set func(time.Duration)) {
			counters, one := []Counter{m.NewCounter(c.limit, nil), m.NewCounter(c.limit, m.NewTiers())}, algo.Request{Cost: 1, Charge: true}
			for _, counter := range counters {
				counter.Take(1, one)
			}
			want := time.Now().Add(c.by).UnixNano()
			set(c.by)
			for _, counter := range counters {
				if v, now := counter.Take(1, one); time.Duration(v.Wait) != c.wait || m.Wall(now) != want {
					t.Errorf("%v, set by %v: a wait of %v, want %v; the Unix time is %d off", c.limit.Kind, c.by, time.Duration(v.Wait), c.wait, m.Wall(now)-want)
				}
			}
		})
	}
}

func TestRefundFindsItsPeriodAfterTheWallClockIsSet(t *testing.T) {
	for by, left := range map[time.Duration]int64{time.Hour: 9, -time.Hour: 9, 24 * time.Hour: 8} {
		onMachine(t, func(t *testing.T, m *Memory, set func(time.Duration)) {
			c := m.NewCounter(daily(t, 10), nil)
			set(time.Minute)
			v, now := c.Take(1, algo.Request{Cost: 5, Charge: true})
			receipt := c.Receipt(now, v.Reset)
			set(by)
			c.Take(1, algo.Request{Cost: 10 - left, Charge: true})
			c.Refund(1, 5, receipt, false)
			if v, _ := c.Take(1, algo.Request{}); v.Remaining != left {
				t.Errorf("set by %v: %d left, want %d", by, v.Remaining, left)
			}
		})
	}
}

func TestMemoryThatFollowsAServerIgnoresTheWallClock(t *testing.T) {
	onMachine(t, func(t *testing.T, m *Memory, set func(time.Duration)) {
		m.LeaveMachineClock()
		days, bucket := m.NewCounter(daily(t, 1), nil), m.NewCounter(algo.Spec{Kind: algo.TokenBucket, N: 100, Per: 1e9, Size: 100}, nil)
		set(5 * time.Hour)
		bucket.Take(1, algo.Request{Cost: 1, Charge: true})
		m.Follow(time.Now().Truncate(time.Hour).Add(-time.Hour).UnixNano(), m.Now())
		if v, now := days.Take(1, algo.Request{Cost: 1, Charge: true}); time.Duration(v.Reset) != 15*time.Hour || m.Wall(now) != now {
			t.Errorf("at 09:00 on the server, the day has %v left", time.Duration(v.Reset))
		}
		if v, _ := bucket.Take(1, algo.Request{}); v.Remaining != 99 {
			t.Errorf("the server's step back left a bucket %d of its 99", v.Remaining)
		}
	})
}
