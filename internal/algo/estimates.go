package algo

import "time"

const (
	// SoonWait is the wait of a denial that open estimates could undo. It is a guess.
	SoonWait = int64(time.Second)
	// estimatesLast keeps those of a process that was killed from promising room for good.
	estimatesLast = int64(time.Minute)
)

// Estimates is the units of a key's quota that were admitted as estimates, and are not settled yet.
type Estimates struct {
	Units int64
	// Admitted is when the last of them was, and Expires when its period ends.
	Admitted, Expires int64
}

// Add opens an estimate.
func (e Estimates) Add(units, now, periodEnd int64) Estimates {
	return Estimates{addUpTo(e.Open(now), units, MaxCalendarN), now, periodEnd}
}

// Settle closes an estimate.
func (e Estimates) Settle(units int64) Estimates {
	if units >= e.Units {
		return Estimates{}
	}
	e.Units -= units
	return e
}

// Open is the units, until their period ends.
func (e Estimates) Open(now int64) int64 {
	if now >= e.Expires {
		return 0
	}
	return e.Units
}

// CouldFree reports whether settling may soon give back the units that a cost lacks.
func (e Estimates) CouldFree(lacking, now int64) bool {
	return lacking <= e.Open(now) && now-e.Admitted < estimatesLast
}
