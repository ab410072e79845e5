// Package testhook gives Weir's own tests what its API refuses.
package testhook

import "time"

// WithStoreClock returns a core.Option that sets the clock, even beside a store. Package core sets it,
// and so its result cannot be named here.
var WithStoreClock func(now func() time.Time) any
