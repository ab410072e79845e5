package algo

import (
	"slices"
	"sort"
)

// strictParts is how many parts a strict window is cut into.
const strictParts = 32

// Log is the sliding log: the units admitted in (now − window, now] stay ≤ n.
// It is also the strict window, which rounds times up so that entries merge.
type Log struct{ n, window, grain int64 }

// Entry is the units that leave the window at one instant.
type Entry struct {
	Expires int64
	// Total counts this entry's units and all earlier ones, so that the units
	// between any two entries are a subtraction.
	Total int64
}

// LogState is a key's entries, oldest first. Those before head are spent.
type LogState struct {
	Entries []Entry
	head    int32
	// base is the total before the first entry, modulo 2³². An entry's units are fewer
	// than that, and a state of four words stays in registers.
	base uint32
}

// NewLog returns the sliding log or strict window that spec describes.
func NewLog(spec Spec) *Log {
	l := &Log{n: spec.N, window: spec.Per, grain: 1}
	if spec.Kind == StrictWindow {
		l.grain = (spec.Per + strictParts - 1) / strictParts
	}
	return l
}

// Grain is the span that times are rounded up to.
func (l *Log) Grain() int64 { return l.grain }

// Summary is the numbers of a short log that answers a cost as a longer one does, given
// that one's live units and when two of its entries were admitted: the newest, and
// the one that the cost, or a unit, must wait for, or else the oldest.
func (l *Log) Summary(used, cost, awaited, newest int64) []int64 {
	if used == 0 {
		return nil
	}
	older := max(used+max(cost, 1)-l.n, 1)
	if awaited == newest {
		return []int64{l.expiry(newest), used}
	}
	return []int64{l.expiry(awaited), older, l.expiry(newest), used - older}
}

// Restore reads when each entry leaves the window, and its units.
func (*Log) Restore(n []int64) LogState {
	entries, total := make([]Entry, len(n)/2), int64(0)
	for i := range entries {
		total += n[2*i+1]
		entries[i] = Entry{n[2*i], total}
	}
	return LogState{Entries: entries}
}

func (s LogState) numbers(now int64) []int64 {
	live := s.firstAfter(now)
	numbers := make([]int64, 0, 2*(len(s.Entries)-live))
	for i := live; i < len(s.Entries); i++ {
		numbers = append(numbers, s.Entries[i].Expires, s.Entries[i].Total-s.totalBefore(i))
	}
	return numbers
}

// Decide admits a cost if it fits beside the live entries.
func (l *Log) Decide(s LogState, now int64, req Request) (LogState, Verdict) {
	live := s.firstAfter(now)
	used := s.unitsFrom(live)
	v := Verdict{Allowed: req.Cost == 0 || used+req.Cost <= l.n}
	if !v.Allowed {
		mustLeave := s.totalBefore(live) + used + req.Cost - l.n
		v.Wait = s.Entries[s.reaching(mustLeave)].Expires - now
	} else if req.Charge && req.Cost > 0 {
		s.head = int32(live)
		s = s.add(l.expiry(now), req.Cost, req.NoGrow)
		used += req.Cost
	}
	v.Remaining = l.n - used
	if used > 0 {
		v.Reset = s.Entries[len(s.Entries)-1].Expires - now
	}
	return s, v
}

func (l *Log) expiry(now int64) int64 {
	if l.grain > 1 {
		now = windowEnd(now-1, l.grain)
	}
	return now + l.window
}

// Debit records a charge, and drops the oldest units beyond maxCount. They would
// have left the window before those that stay, so no verdict changes.
func (l *Log) Debit(s LogState, now int64, req Request) LogState {
	s.head = int32(s.firstAfter(now))
	s = s.add(l.expiry(now), min(req.Cost, maxCount), req.NoGrow)
	if s.unitsFrom(int(s.head)) > maxCount {
		dropped := s.totalBefore(len(s.Entries)) - maxCount
		s.head = int32(s.reaching(dropped + 1))
		s = s.startingFrom(dropped)
	}
	return s
}

// Refund takes a cost out of its charge's entry, unless that has left the window. What
// the entry lacks comes out of the next: a charge from a backlog is recorded late.
func (l *Log) Refund(s LogState, now, cost, receipt int64) LogState {
	used := s.unitsFrom(s.firstAfter(now))
	owed := used - refunded(used, cost, l.n, maxCount)
	for at := s.firstAfter(receipt - 1); owed > 0 && receipt > now && at < len(s.Entries); at = s.firstAfter(receipt - 1) {
		returned := min(owed, s.Entries[at].Total-s.totalBefore(at))
		s, owed = s.takeFrom(at, returned), owed-returned
	}
	return s
}

// takeFrom rewrites the shorter side of an entry, since only differences of totals matter.
func (s LogState) takeFrom(at int, returned int64) LogState {
	head, held := int(s.head), s.Entries[at].Total-s.totalBefore(at)
	if at-head >= len(s.Entries)-1-at {
		for i := at; i < len(s.Entries); i++ {
			s.Entries[i].Total -= returned
		}
		if returned == held {
			s.Entries = append(s.Entries[:at], s.Entries[at+1:]...)
		}
		return s
	}
	spent := s.totalBefore(head) + returned
	for i := head; i < at; i++ {
		s.Entries[i].Total += returned
	}
	if returned == held {
		copy(s.Entries[head+1:], s.Entries[head:at])
		s.Entries[head].Total = spent
		s.head++
	}
	return s.startingFrom(spent)
}

// Used ranks by the units in the window, and then by the seconds they have left.
func (l *Log) Used(s LogState, now int64) int64 {
	used := s.unitsFrom(s.firstAfter(now))
	if used == 0 {
		return 0
	}
	return used<<32 + (s.Entries[len(s.Entries)-1].Expires-now)>>30
}

// Size is the number of entries that the state has memory for.
func (s LogState) Size() int { return cap(s.Entries) }

// Shorten keeps a log that is fresh from Restore to so many entries. It moves the
// units of the later ones to the newest, which can only deny more.
func (s LogState) Shorten(entries int) LogState {
	if len(s.Entries) <= entries {
		return s
	}
	return LogState{Entries: slices.Concat(s.Entries[:entries-1], s.Entries[len(s.Entries)-1:])}
}

// Shrink returns the state in less memory, if its live entries fill a quarter of
// it at most. It leaves room to double, so that a steady log is not copied back and forth.
func (s LogState) Shrink(now int64) LogState {
	head := s.firstAfter(now)
	live := len(s.Entries) - head
	if 4*live > s.Size() {
		return s
	}
	s.head = int32(head)
	return s.moveTo(make([]Entry, 0, 2*live))
}

// firstAfter finds the first entry that is still live at an instant.
func (s LogState) firstAfter(instant int64) int {
	rest := s.Entries[s.head:]
	if len(rest) == 0 || rest[0].Expires > instant {
		return int(s.head)
	}
	return int(s.head) + sort.Search(len(rest), func(i int) bool { return rest[i].Expires > instant })
}

// reaching finds the entry that brings the running total to at least total.
func (s LogState) reaching(total int64) int {
	return sort.Search(len(s.Entries), func(i int) bool { return s.Entries[i].Total >= total })
}

func (s LogState) totalBefore(i int) int64 {
	switch {
	case i > 0:
		return s.Entries[i-1].Total
	case len(s.Entries) == 0:
		return int64(s.base)
	}
	first := s.Entries[0].Total
	return first - int64(uint32(first)-s.base)
}

// startingFrom sets the total before the head.
func (s LogState) startingFrom(total int64) LogState {
	if s.head == 0 {
		s.base = uint32(total)
	} else {
		s.Entries[s.head-1].Total = total
	}
	return s
}

func (s LogState) unitsFrom(i int) int64 { return s.totalBefore(len(s.Entries)) - s.totalBefore(i) }

// add records a charge. A full log that must not grow moves its newest entry to
// the new time instead of growing, which can only deny more.
func (s LogState) add(expires, cost int64, noGrow bool) LogState {
	n := len(s.Entries)
	merges := n > int(s.head) && s.Entries[n-1].Expires >= expires
	if !merges && n == cap(s.Entries) && n > 0 {
		if int(s.head) > n/4 || noGrow && s.head > 0 {
			s = s.moveTo(s.Entries[:0])
			n = len(s.Entries)
		} else {
			merges = noGrow
		}
	}
	if merges {
		newest := &s.Entries[n-1]
		*newest = Entry{max(newest.Expires, expires), newest.Total + cost}
	} else {
		s.Entries = append(s.Entries, Entry{expires, s.totalBefore(n) + cost})
	}
	return s
}

// moveTo appends the entries that are not spent to kept, which may be the log's own memory.
func (s LogState) moveTo(kept []Entry) LogState {
	spent := s.totalBefore(int(s.head))
	for _, e := range s.Entries[s.head:] {
		kept = append(kept, Entry{e.Expires, e.Total - spent})
	}
	return LogState{Entries: kept}
}
