package books

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

var backlogKeys = flag.Int("backlog", 0, "measure a backlog of this many keys, at the default timeout")

// usedOf is what the store holds for a limiter's key.
func (s *site) usedOf(l *core.Limiter, key string) int {
	s.t.Helper()
	d, err := l.Peek(s.t.Context(), key)
	testkit.NoError(s.t, err)
	testkit.Equal(s.t, "degraded", d.Degraded, false)
	return s.Quota - d.Remaining
}

func largeBacklogIsSent(t *testing.T, d deployment) {
	s := d.newSite(t, 0)
	auditor, keys := s.newLimiter(), 2000
	if *backlogKeys > 0 {
		keys, s.Timeout = *backlogKeys, 0
	}
	l := s.newLimiter()
	allow := func(key string, n int) core.Decision {
		d, err := l.AllowN(t.Context(), key, n)
		testkit.NoError(t, err)
		return d
	}
	allow("first", 1)
	s.cut()
	allow("first", 1)
	heap := testkit.LiveHeap()
	for i := range keys {
		allow(fmt.Sprint("customer", i), 1+i%9)
	}
	bytesEach := (testkit.LiveHeap() - heap) / keys
	testkit.Equal(t, "the backlog", l.Status().Backlog, keys+1)
	if bytesEach > 1000 {
		t.Errorf("a key takes %d bytes", bytesEach)
	}

	s.mend()
	testkit.Eventually(t, soon, "the outage to end", func() bool { return !l.Status().Degraded })
	start, live, fallbacks := time.Now(), 0, 0
	testkit.Eventually(t, time.Minute, "the backlog to be sent", func() bool {
		live++
		if allow("live", 1).Degraded {
			fallbacks++
		}
		return l.Status().Backlog == 0
	})
	t.Logf("%d keys at %d bytes each were sent in %v; %d of %d live requests fell back", keys, bytesEach, time.Since(start), fallbacks, live)
	testkit.Equal(t, "fallbacks", fallbacks, 0)
	testkit.Equal(t, "the live usage", s.usedOf(auditor, "live"), live)
	for i := 0; i < keys; i += keys/20 + 1 {
		testkit.Equal(t, fmt.Sprint("the usage of customer ", i), s.usedOf(auditor, fmt.Sprint("customer", i)), 1+i%9)
	}
}
