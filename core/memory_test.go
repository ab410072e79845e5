package core_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

func TestFloodFreesNoBlockedKey(t *testing.T) {
	testkit.Slow(t)
	for _, limit := range conformance.Limits(5, time.Hour) {
		t.Run(limit.String(), func(t *testing.T) {
			before, clock, log := testkit.LiveHeap(), new(testkit.Clock), new(testkit.Log)
			l := core.NewLimiter(limit, core.WithMaxKeys(20_000), core.WithClock(clock.Now), core.WithLogger(log.Logger()))
			block := func(key string) (admitted int) {
				for allowed(t, l, key) {
					admitted++
				}
				return admitted
			}
			for i := range 1000 {
				block(fmt.Sprint("blocked ", i))
			}
			for i := range 250_000 {
				clock.Advance(40 * time.Microsecond)
				allowed(t, l, strconv.Itoa(i))
			}
			for i := range 1000 {
				if allowed(t, l, fmt.Sprint("blocked ", i)) {
					t.Fatalf("blocked key %d was freed", i)
				}
			}
			if admitted := block("newcomer"); admitted < 1 || admitted > 5 {
				t.Errorf("a new key was admitted %d times", admitted)
			}
			if used := testkit.LiveHeap() - before; used > 8<<20 {
				t.Errorf("%d bytes are in use", used)
			}
			testkit.Equal(t, "warnings", strings.Count(log.String(), "live keys are being dropped"), 1)
			runtime.KeepAlive(l)
		})
	}
}

// Working out a sliding window's header peeks at the key, and that must not count as a denial.
func TestFloodOfClientsWhoUseUpTheirLimitFreesNoBlockedOne(t *testing.T) {
	for range 10 { // each guard hashes keys in its own way
		g := core.NewGuard([]core.Rule{{Name: "ip", Key: keyfunc.IP(), Limit: core.SlidingLog(1, day)}},
			core.WithMaxKeys(100), frozen(), core.WithLogger(new(testkit.Log).Logger()))
		testkit.Equal(t, "admitted at first", testkit.Admits(g, 2, testkit.Get(ann)), 1)
		for i := range 1000 {
			testkit.Equal(t, "admitted of a new address", testkit.Admits(g, 1, testkit.Get(fmt.Sprintf("10.0.%d.%d", i/256, i%256))), 1)
		}
		testkit.Equal(t, "admitted after the flood", testkit.Admits(g, 1, testkit.Get(ann)), 0)
	}
}

func TestCapDropsExpiredKeysWithoutComplaint(t *testing.T) {
	clock, log := new(testkit.Clock), new(testkit.Log)
	l := core.NewLimiter(core.SlidingLog(1, 50*time.Millisecond), core.WithMaxKeys(100), core.WithClock(clock.Now), core.WithLogger(log.Logger()))
	for i := range 5000 {
		clock.Advance(time.Millisecond)
		allowed(t, l, strconv.Itoa(i))
		if i >= 49 && allowed(t, l, strconv.Itoa(i-49)) {
			t.Fatalf("live key %d was dropped", i-49)
		}
	}
	testkit.Equal(t, "the log", log.String(), "")
}

func TestKeysThatAskForTooMuchDoNotOutrankAnExhaustedOne(t *testing.T) {
	l := core.NewLimiter(core.FixedWindow(10, day), core.WithMaxKeys(10), frozen(), core.WithLogger(new(testkit.Log).Logger()))
	take := func(key string, cost int) bool {
		d, err := l.AllowN(t.Context(), key, cost)
		testkit.NoError(t, err)
		return d.Allowed
	}
	take("exhausted", 10)
	for i := range 100 {
		take(strconv.Itoa(i), 1)
		take(strconv.Itoa(i), 10)
	}
	testkit.Equal(t, "admitted", take("exhausted", 1), false)
}

func TestNewKeysAreLimitedWhenEveryKeyIsBlocked(t *testing.T) {
	l := core.NewLimiter(core.FixedWindow(1, day), core.WithMaxKeys(10), core.WithClock(new(testkit.Clock).Now), core.WithLogger(new(testkit.Log).Logger()))
	for i := range 100 {
		key := strconv.Itoa(i)
		testkit.Equal(t, "the first call", allowed(t, l, key), true)
		testkit.Equal(t, "the second call", allowed(t, l, key), false)
	}
}

func TestTheMarkOfADenialLapses(t *testing.T) {
	for limit, later := range map[core.Limit]time.Duration{
		core.SlidingCounter(12, time.Hour):  110 * time.Minute,
		core.SlidingCounter(10, time.Hour):  70 * time.Minute, // still under half left
		core.TokenBucket(12, time.Hour, 12): 50 * time.Minute,
		core.TokenBucket(10, time.Hour, 10): 10 * time.Minute,
	} {
		clock := new(testkit.Clock)
		l := core.NewLimiter(limit, core.WithMaxKeys(100), core.WithClock(clock.Now), core.WithLogger(new(testkit.Log).Logger()))
		useUp := func(key string) {
			for left := 1; left > 0; {
				d, err := l.Allow(t.Context(), key)
				testkit.NoError(t, err)
				left = d.Remaining
			}
		}
		for i := range 100 {
			useUp(strconv.Itoa(i))
			allowed(t, l, strconv.Itoa(i))
		}
		clock.Advance(later)
		useUp("just now")
		for i := range 1000 {
			allowed(t, l, fmt.Sprint("new ", i))
		}
		testkit.Equal(t, limit.String()+": admitted", allowed(t, l, "just now"), false)
	}
}

func TestEndedBlocksAreDroppedBeforeANewOne(t *testing.T) {
	clock := new(testkit.Clock)
	g := core.NewGuard([]core.Rule{{
		Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.SlidingLog(1, time.Second), Penalty: core.Penalty{Block: time.Hour, Max: day, Forgive: day},
	}}, core.WithClock(clock.Now), core.WithMaxKeys(10), core.WithLogger(new(testkit.Log).Logger()))
	for i := range 10 {
		testkit.Admits(g, 3, testkit.Get(ann, fmt.Sprint("Key: ", i)))
	}
	clock.Advance(110 * time.Minute)
	testkit.Admits(g, 2, testkit.Get(ann, "Key: just now"))
	testkit.Admits(g, 2, testkit.Get(ann, "Key: another"))
	clock.Advance(time.Minute)
	testkit.Equal(t, "admitted", testkit.Admits(g, 1, testkit.Get(ann, "Key: just now")), 0)
}

// The manual warns of this, with these figures.
func TestWhatAFloodAtTheCapBuysAGuesser(t *testing.T) {
	const maxKeys, k = 640, 4
	l := core.NewLimiter(core.FixedWindow(5, day), core.WithMaxKeys(maxKeys), frozen(), core.WithLogger(new(testkit.Log).Logger()))
	next := 0
	flood := func(keys int) {
		for i := range keys * k {
			allowed(t, l, strconv.Itoa(next+i/k))
		}
		next += keys
	}
	flood(maxKeys)
	for round := range 20 {
		for range k - 1 {
			testkit.Equal(t, fmt.Sprint("a guess in round ", round), allowed(t, l, "victim"), true)
		}
		flood(maxKeys / 64)
	}
}

func TestReachingTheBoundOnLogEntriesIsLogged(t *testing.T) {
	testkit.Slow(t)
	clock, log := new(testkit.Clock), new(testkit.Log)
	l := core.NewLimiter(core.SlidingLog(1e9, time.Hour), core.WithMaxKeys(100), core.WithClock(clock.Now), core.WithLogger(log.Logger()))
	for range 1 << 21 {
		clock.Advance(time.Microsecond)
		allowed(t, l, "")
	}
	testkit.Equal(t, "warnings", strings.Count(log.String(), "bound on entries"), 1)
}

func TestExpiredKeysGiveTheirMemoryBack(t *testing.T) {
	testkit.Slow(t)
	for _, limit := range conformance.Limits(5, time.Minute) {
		clock := new(testkit.Clock)
		l := core.NewLimiter(limit, core.WithClock(clock.Now))
		empty := testkit.LiveHeap()
		for i := range 100_000 {
			allowed(t, l, strconv.Itoa(i))
		}
		full := testkit.LiveHeap() - empty
		clock.Advance(time.Hour)
		for range 1000 {
			allowed(t, l, "other traffic")
		}
		if left := testkit.LiveHeap() - empty; left > full/20 {
			t.Errorf("%v: %d of %d bytes are still held", limit, left, full)
		}
		runtime.KeepAlive(l)
	}
}

func TestLongKeysTakeNoMoreMemory(t *testing.T) {
	testkit.Slow(t)
	held := func(padding int) int {
		g := core.NewGuard([]core.Rule{{Name: "key", Key: keyfunc.APIKey("Key"), Limit: core.SlidingCounter(1, day)}})
		before := testkit.LiveHeap()
		for i := range 2000 {
			r := testkit.Get(ann, fmt.Sprint("Key: ", strings.Repeat("k", padding), i))
			testkit.Equal(t, "admitted", testkit.Admits(g, 2, r), 1)
		}
		defer runtime.KeepAlive(g)
		return testkit.LiveHeap() - before
	}
	if short, long := held(1), held(4096); long > short+64<<10 {
		t.Errorf("short keys hold %d bytes, and long ones %d", short, long)
	}
}
