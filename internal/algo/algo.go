// Package algo holds the rate-limiting algorithms. Each is a function of
// (limit, state, now, cost) in integers, with no locks, clocks or floats.
//
// Instants are nanoseconds since the Unix epoch and spans are nanoseconds. The
// zero value of every state is that of a key never seen.
package algo

// Request is what a caller wants of a limit.
type Request struct {
	// Cost is between zero and the limit's capacity. Zero is always admitted.
	Cost int64
	// MaxWait is how long the caller would wait for its turn. Only buckets
	// can promise a later turn.
	MaxWait int64
	// Charge takes the cost if it is admitted. Without it, the state is only read.
	Charge bool
	// NoGrow forbids a state to grow in memory.
	NoGrow bool
}

// Verdict is a limit's answer, and the key's standing after it.
type Verdict struct {
	Allowed bool
	// Remaining is how many more units would be admitted at this instant. Below zero, it is how far
	// the key is beyond its limit. A fifth field would keep a Verdict out of registers.
	Remaining int64
	// Wait is the time until the caller's turn if it is allowed, and until a
	// retry would be admitted if it is not.
	Wait int64
	// Reset is the time until the state equals a fresh key's. After a charge,
	// now + Reset is the receipt that Refund takes.
	Reset int64
}

// Algorithm is one limit's arithmetic over states of type S. As with append,
// a returned state may share memory with the one passed in, and replaces it.
type Algorithm[S any] interface {
	Decide(state S, now int64, req Request) (S, Verdict)
	// Debit charges a positive cost of any size, whatever is left. Usage saturates.
	Debit(state S, now int64, req Request) S
	// Refund gives back up to cost of what time has not yet returned of a charge.
	Refund(state S, now, cost, receipt int64) S
	// Used ranks states for eviction. It is zero only for a state that equals
	// a fresh key's.
	Used(state S, now int64) int64
	// Restore reads a state that is written as numbers; see [Numeric]. There must be some.
	Restore(numbers []int64) S
}

// windowEnd returns the end of the epoch-aligned window that holds now.
func windowEnd(now, window int64) int64 {
	elapsed := now % window
	if elapsed < 0 {
		elapsed += window
	}
	return now - elapsed + window
}
