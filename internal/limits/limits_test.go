package limits_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
)

// This package's tests also build with GOARCH=386.
func TestLargestBucketsFitAnInt(t *testing.T) {
	const most = min(1_000_000_000_000, math.MaxInt)
	for _, size := range []string{"burst", "capacity", "queue"} {
		for _, n := range []int64{most - 1, most, most + 1} {
			spec, err := limits.ParseUser(fmt.Sprintf("%d/s %s %[1]d", n, size))
			fits := n < most || n == most && (size != "queue" || most < math.MaxInt)
			if fits != (err == nil) {
				t.Errorf("a %s of %d gave %v", size, n, err)
			} else if fits {
				_, v := algo.NewNumeric(spec).Decide(nil, 0, algo.Request{Cost: 1, MaxWait: math.MaxInt64, Charge: true})
				if got, want := int(v.Remaining), int(spec.Capacity())-1; got != want || want < most-2 {
					t.Errorf("a %s of %d leaves %d, want %d", size, n, got, want)
				}
			}
		}
	}
}
