package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// A queue reuses the place of a Cancel that missed, so a false report would break the pace.
func TestCancelReportsAMiss(t *testing.T) {
	m := memory.New(time.Now, 10, func(memory.Bound) {})
	s := store.Open(redisstore.New(redistest.Start(t, redistest.Valkey).Client(), patient),
		store.Namespace{Name: "cancel", Memory: m, Report: func(time.Duration, error) {}})
	limit := store.NewRule(m, "queue", algo.Spec{Kind: algo.LeakyBucket, N: 7, Per: int64(time.Hour), Size: 9}, nil).Default
	ops := []store.Op{{Target: store.Target{Limit: limit, Key: []byte("k")}, Cost: 1, MaxWait: int64(time.Hour)}}
	var places []store.Adjustment
	for range 3 {
		results := make([]store.Result, 1)
		testkit.NoError(t, s.Decide(t.Context(), ops, results, store.Charge))
		places = append(places, ops[0].Undo(&results[0]))
	}
	changes := []store.Adjustment{places[1], places[2], places[1]}
	for i, want := range []bool{true, false, false} {
		missed, err := s.Adjust(t.Context(), changes[i:i+1])
		testkit.NoError(t, err)
		testkit.Equal(t, fmt.Sprint("cancel ", i, " missed"), missed, want)
	}
}
