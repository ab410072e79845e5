package books

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// The server has made every call whose reply is lost, so even a decision's estimate is counted.
func fleetLosesReplies(t *testing.T, d deployment) {
	missing, _ := runFleet(t, d, func(nth int64) redistest.Fate {
		if nth%5 == 0 {
			return redistest.ReplyLost
		}
		return redistest.Delivered
	})
	for key, units := range missing {
		testkit.Equal(t, "the units missing for "+key, units, 0)
	}
}

// An instance cannot tell a lost decision from its lost reply, so that estimate may go uncounted.
func fleetLosesRequests(t *testing.T, d deployment) {
	missing, lost := runFleet(t, d, func(nth int64) redistest.Fate {
		switch nth % 10 {
		case 0:
			return redistest.ReplyLost
		case 5:
			return redistest.RequestLost
		}
		return redistest.Delivered
	})
	total := 0
	for key, units := range missing {
		total += units
		if units < 0 || units%estimate != 0 {
			t.Errorf("%d units are missing for %s, which are not whole estimates", units, key)
		}
	}
	if total > lost*callersEach*estimate {
		t.Errorf("%d units are missing, after only %d calls were lost", total, lost)
	}
}

const processes, callersEach, requestsEach, customers = 3, 2, 10, 5

// runFleet has processes serve requests, while fate decides on each call that changes the store. They are told to
// end during an outage, with streams open. It returns what the store lacks of each key, and how many calls never arrived.
func runFleet(t *testing.T, d deployment, fate func(nth int64) redistest.Fate) (missing map[string]int, requestsLost int) {
	s := d.newSite(t, 0)
	s.Quota = vast
	var fleet [processes]*process
	for i := range fleet {
		fleet[i] = s.newProcess()
	}
	var served [customers]atomic.Int64
	// bill picks a request's key and cost. One in three is a refund, and none is a whole number of estimates.
	bill := func(n int) (key string, cost int) {
		cost = [...]int{100_003, 7, 250_001}[n%3]
		served[n%customers].Add(int64(cost))
		return fmt.Sprint("customer", n%customers), cost
	}
	for i := range customers {
		s.auditor.serve(bill(3 * i)) // a count stops at zero, which would hide a refund that is made twice
	}
	for i, p := range fleet {
		key, cost := bill(i)
		p.begin("/stream", key, cost)
	}

	var calls atomic.Int64
	var fates [3]atomic.Int64
	s.intercept(func(sent []byte) redistest.Fate {
		if !commits(sent) {
			return redistest.Delivered
		}
		f := fate(calls.Add(1))
		fates[f].Add(1)
		return f
	})
	testkit.CountParallel(processes*callersEach, func(caller int) bool {
		for n := 0; n < requestsEach || fates[redistest.ReplyLost].Load() < 12 && n < 100*requestsEach; n++ {
			fleet[caller%processes].work(bill(caller + n))
			time.Sleep(20 * time.Millisecond) // or all would pass in the first outage
		}
		return true
	})
	s.cut()
	for i, p := range fleet {
		p.work(bill(i))
		p.signal(syscall.SIGTERM)
	}
	time.Sleep(300 * time.Millisecond) // so that Close begins during the outage
	s.mend()
	for _, p := range fleet {
		testkit.NoError(t, p.cmd.Wait())
	}

	missing = map[string]int{}
	for i := range served {
		key := fmt.Sprint("customer", i)
		b := s.audit(key)
		testkit.Equal(t, "the slots of "+key, b.slots, 0)
		missing[key] = int(served[i].Load()) - b.units
	}
	t.Logf("of %d calls, %d were lost, and the replies to %d; missing: %v", calls.Load(), fates[redistest.RequestLost].Load(), fates[redistest.ReplyLost].Load(), missing)
	return missing, int(fates[redistest.RequestLost].Load())
}
