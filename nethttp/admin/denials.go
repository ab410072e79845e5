package admin

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/weir-go/weir/core"
)

const (
	maxDenials = 512
	// lately is how long a denial keeps a client from being green, at the least.
	lately = time.Minute
)

// latestDenials holds the last denial of each key under each rule, in bounded memory.
// It is filed under that key, and again under each other key of the denied request.
type latestDenials struct {
	all map[denialID]*denial
	// lostUntil is, for each rule, when the last of the denials that were dropped would have ended.
	lostUntil map[string]time.Time
}

type denialID struct{ rule, key, filedUnder string }

type denial struct {
	leader
	// until is when the client was told to come back, and at least a minute after Last.
	until               time.Time
	tooCostly, answered bool
}

func newLatestDenials() latestDenials {
	return latestDenials{map[denialID]*denial{}, map[string]time.Time{}}
}

func (l latestDenials) add(e *core.Event, now time.Time) {
	latest := denial{leader: leader{Rule: e.Rule, Key: e.Key, Client: e.Client, Last: now, Limit: e.Limit}}
	latest.until = now.Add(max(lately, e.Decision.RetryAfter))
	if e.Limit == core.Blocked() {
		latest.until = now.Add(forgetAfter)
	} else {
		latest.tooCostly = errors.Is(e.Err, core.ErrCostTooHigh)
	}
	l.file(latest, e.Key)
	for _, other := range e.OtherKeys {
		l.file(latest, other)
	}
}

func (l latestDenials) file(latest denial, under string) {
	id := denialID{latest.Rule, latest.Key, under}
	d := l.all[id]
	if d == nil {
		d = l.makeRoom()
		l.all[id] = d
	}
	latest.Denials = d.Denials + 1
	*d = latest
}

// makeRoom returns an empty denial. A full table drops the one that ends first, of a few at random.
func (l latestDenials) makeRoom() *denial {
	if len(l.all) < maxDenials {
		return new(denial)
	}
	var firstID denialID
	var first *denial
	tries := 8
	for id, d := range l.all {
		if first == nil || d.until.Before(first.until) {
			firstID, first = id, d
		}
		tries--
		if tries == 0 {
			break
		}
	}
	if first.until.After(l.lostUntil[first.Rule]) {
		l.lostUntil[first.Rule] = first.until
	}
	delete(l.all, firstID)
	*first = denial{}
	return first
}

// hasLost reports whether a denial under the rule was dropped, and could still stand.
func (l latestDenials) hasLost(rule string, now time.Time) bool { return now.Before(l.lostUntil[rule]) }

// answer notes that a key has been unblocked.
func (l latestDenials) answer(rule, key string) {
	for id, d := range l.all {
		if id.rule == rule && id.key == key {
			d.answered = true
		}
	}
}

// of returns a rule's denials of the client that has the standings, latest first.
// If the rule is unchecked, they include those of keys that came in the same request as the client's.
func (l latestDenials) of(rule string, standings []core.Standing, unchecked bool, now time.Time) (found []denial) {
	for id, d := range l.all {
		isClients := func(s core.Standing) bool { return s.Key == id.filedUnder }
		isRecent := now.Sub(d.Last) <= forgetAfter || now.Before(d.until)
		if id.rule == rule && isRecent && (unchecked || id.key == id.filedUnder) && slices.ContainsFunc(standings, isClients) {
			found = append(found, *d)
		}
	}
	slices.SortFunc(found, func(a, b denial) int { return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.Key, b.Key)) })
	return slices.CompactFunc(found, func(a, b denial) bool { return a.Key == b.Key })
}

// stands reports whether the denial may be repeated, given the client's standings under its rule.
func (d *denial) stands(rule core.RuleStatus, standings []core.Standing, now time.Time) bool {
	if now.After(d.until) {
		return false
	}
	at := slices.IndexFunc(standings, func(s core.Standing) bool { return s.Key == d.Key && s.Current })
	switch {
	case at >= 0 && rule.HasPlan && standings[at].Limit != d.Limit:
		return false
	case d.tooCostly || d.Limit == core.Blocked(): // no unblocking changes those
		return true
	case d.answered:
		return false
	case !slices.ContainsFunc(standings, func(s core.Standing) bool { return s.Key == d.Key }):
		return true // nothing more is known
	default: // a client with its whole allowance has room for any cost that was not too high
		return now.Sub(d.Last) <= lately && at >= 0 && standings[at].Decision.ResetAfter > 0
	}
}
