package algo

import "time"

// Debits saturate at these bounds. The stored format takes a larger count,
// or a year of debt, for damage, and Lua's numbers are exact only up to 2⁵³.
const (
	maxCount     = 1_000_000_000
	maxDebt      = int64(92 * 24 * time.Hour)
	maxDebtUnits = 1_000_000_000_000_000
)

// addUpTo adds a cost of any size to a count, and stops at most.
func addUpTo(count, cost, most int64) int64 { return count + min(cost, most-count) }

// refunded takes a cost from a count under a limit of n. A count that debits have
// pushed to most stays there, since its true value may be any amount higher.
func refunded(count, cost, n, most int64) int64 {
	if count >= most && n < most {
		return count
	}
	return max(count-cost, 0)
}
