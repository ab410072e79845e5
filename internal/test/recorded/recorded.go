// Package recorded holds a store to the state that releases have written. Each store
// keeps its recording in testdata, and an entry there must never be changed.
//
// For a new kind of state, add a use, and run each store's test with -record.
package recorded

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

var record = flag.Bool("record", false, "add what is missing to the recording of stored state")

// Server holds items, which are its keys or rows.
type Server[Item any] struct {
	// Clock is the server's time.
	Clock *testkit.Clock
	Store core.Option
	Dump  func() []Item
	// Restore leaves the server with these items and no others.
	Restore func([]Item)
}

// Open checks that each use finds what it should in a recording.
func Open[Item any](t *testing.T, file string, server Server[Item]) {
	var recording map[string][]Item
	text, err := os.ReadFile(file)
	testkit.NoError(t, err)
	testkit.NoError(t, json.Unmarshal(text, &recording))
	for _, u := range uses() {
		t.Run(u.name, func(t *testing.T) {
			in := instance{t, server.Clock, server.Store}
			if *record && recording[u.name] == nil {
				server.Restore(nil)
				server.Clock.Set(testkit.Epoch)
				u.write(in)
				recording[u.name] = server.Dump()
				save(t, file, recording)
			}
			read := func(items []Item) string {
				server.Restore(items)
				server.Clock.Set(readAt)
				return u.read(in)
			}
			items := recording[u.name]
			testkit.Equal(t, "the answer", read(items), u.want)

			// The right answer proves that an item is read only if it is wrong without it.
			for i, item := range items {
				if read(slices.Delete(slices.Clone(items), i, i+1)) == u.want {
					t.Errorf("the answer does not depend on %v", item)
				}
			}
		})
	}
}

func save[Item any](t *testing.T, file string, recording map[string][]Item) {
	text, err := json.MarshalIndent(recording, "", "\t")
	testkit.NoError(t, err)
	testkit.NoError(t, os.WriteFile(file, append(text, '\n'), 0o600))
}

// instance is a program on the server's store.
type instance struct {
	*testing.T
	clock *testkit.Clock
	store core.Option
}

func (in instance) options(name string) []core.Option {
	return []core.Option{in.store, testkit.WithStoreClock(in.clock.Now), core.WithName(name)}
}

func (in instance) guard(rules ...core.Rule) *core.Guard {
	return core.NewGuard(rules, in.options("api")...)
}

// thrice calls f at 0:00, 0:07 and 0:14.
func (in instance) thrice(f func()) {
	for range 3 {
		f()
		in.clock.Advance(interval)
	}
}

func (in instance) describe(standings []core.Standing, err error) string {
	testkit.NoError(in, err)
	var lines []string
	for _, s := range standings {
		line := s.Rule + " " + describe(s.Decision)
		if !s.Current {
			line += " (an earlier tier)"
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func describe(d core.Decision) string {
	text := fmt.Sprintf("%d/%d whole in %v", d.Remaining, d.Limit, d.ResetAfter)
	if !d.Allowed {
		text += fmt.Sprint(", denied for ", d.RetryAfter)
	}
	return text
}
