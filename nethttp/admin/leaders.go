package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-go/weir/core"
)

const (
	maxLeaders   = 256
	shownLeaders = 10
	// forgetAfter is how long a client stays listed after its last denial.
	forgetAfter = time.Hour
)

// leaders finds the most denied clients in bounded memory (Misra and Gries). A
// count can be too low, by at most one in maxLeaders of all denials.
type leaders map[leaderKey]*leader

type leaderKey struct{ rule, key string }

type leader struct {
	Rule    string      `json:"rule"`
	DryRun  bool        `json:"dryRun"`
	Key     string      `json:"key"`
	Client  core.Client `json:"client"`
	Denials int64       `json:"denials"`
	Last    time.Time   `json:"last"`
	// Limit is that of the last denial.
	Limit core.Limit `json:"limit"`
}

func (all leaders) count(e *core.Event, now time.Time) {
	id := leaderKey{e.Rule, e.Key}
	if l := all[id]; l != nil {
		l.Denials, l.Client, l.Last, l.Limit = l.Denials+1, e.Client, now, e.Limit
		return
	}
	if len(all) >= maxLeaders {
		for id, l := range all {
			l.Denials--
			if l.Denials == 0 || now.Sub(l.Last) > forgetAfter {
				delete(all, id)
			}
		}
	}
	if len(all) < maxLeaders {
		all[id] = &leader{e.Rule, e.DryRun, e.Key, e.Client, 1, now, e.Limit}
	}
}

// top puts the most denied first.
func (all leaders) top(now time.Time) []leader {
	list := []leader{}
	for id, l := range all {
		if now.Sub(l.Last) > forgetAfter {
			delete(all, id)
		} else {
			list = append(list, *l)
		}
	}
	slices.SortFunc(list, byDenials)
	return list[:min(len(list), shownLeaders)]
}

func byDenials(a, b leader) int {
	return cmp.Or(cmp.Compare(b.Denials, a.Denials), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Rule, b.Rule))
}
