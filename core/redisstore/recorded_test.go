package redisstore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/test/recorded"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// storedKey has one of its four values. It is restored with no expiry.
type storedKey struct {
	Name   string
	Value  []byte         `json:",omitempty"`
	List   [][]byte       `json:",omitempty"`
	Set    []string       `json:",omitempty"`
	Sorted []scoredMember `json:",omitempty"`
}

type scoredMember struct {
	Member []byte
	Score  float64
}

func TestRecordedKeysAreStillRead(t *testing.T) {
	s, clock := redistest.Start(t, redistest.Redis), new(testkit.Clock)
	recorded.Open(t, "testdata/v1.json", recorded.Server[storedKey]{
		Clock: clock, Store: storeOn(clock, s.Client()),
		Dump:    func() []storedKey { return dump(t, s) },
		Restore: func(keys []storedKey) { restore(t, s, keys) },
	})
}

// dump reads each key in every way, and all but one fail for its type.
func dump(t *testing.T, s *redistest.Server) (keys []storedKey) {
	for _, name := range keysOn(t, s) {
		key := storedKey{Name: name, Set: s.Admin.SMembers(t.Context(), name).Val()}
		key.Value, _ = s.Admin.Get(t.Context(), name).Bytes()
		_ = s.Admin.LRange(t.Context(), name, 0, -1).ScanSlice(&key.List)
		for _, z := range s.Admin.ZRangeWithScores(t.Context(), name, 0, -1).Val() {
			key.Sorted = append(key.Sorted, scoredMember{[]byte(z.Member.(string)), z.Score})
		}
		keys = append(keys, key)
	}
	return keys
}

func restore(t *testing.T, s *redistest.Server, keys []storedKey) {
	s.Do("flushall")
	for _, key := range keys {
		if key.Value != nil {
			testkit.NoError(t, s.Admin.Set(t.Context(), key.Name, key.Value, 0).Err())
		}
		for _, entry := range key.List {
			testkit.NoError(t, s.Admin.RPush(t.Context(), key.Name, entry).Err())
		}
		for _, member := range key.Set {
			testkit.NoError(t, s.Admin.SAdd(t.Context(), key.Name, member).Err())
		}
		for _, z := range key.Sorted {
			testkit.NoError(t, s.Admin.ZAdd(t.Context(), key.Name, redis.Z{Member: z.Member, Score: z.Score}).Err())
		}
	}
}
