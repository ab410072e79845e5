// Package core decides who may go ahead. It knows no web framework.
//
// A [Limit] is an algorithm with its numbers. A [Limiter] applies one to keys
// that are strings. A [Guard] applies a list of [Rule] to HTTP requests, through
// the adapter for a framework.
//
// For every algorithm and store:
//
//  1. A denial uses no quota.
//  2. A retry after RetryAfter succeeds if nothing else was charged, and one a
//     millisecond sooner does not.
//  3. A client that keeps exactly to the rate is never denied by a bucket or a log.
//  4. A clock that steps back grants nothing extra.
//  5. A cost that can never fit is [ErrCostTooHigh], with nothing charged.
//  6. A refund is made once, to the store and window that were charged, and
//     returns nothing that time has already returned.
//  7. State is forgotten only once it equals a fresh key's, or under [WithMaxKeys].
//  8. When a key's limit changes, a window keeps its usage if only n changed.
//     Any other change starts afresh, and the old state stays beside the new.
//
// Constructors panic on a wrong configuration, and list every problem. Nothing
// that a client sends can panic.
package core
