package testkit

import (
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/testhook"
)

// WithStoreClock is [core.WithClock] for a test that may have a store, which that option refuses.
// The test sets the server's clock itself, or wants the two to differ.
func WithStoreClock(now func() time.Time) core.Option {
	return testhook.WithStoreClock(now).(core.Option)
}
