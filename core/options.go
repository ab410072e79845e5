package core

import (
	"log/slog"
	"strings"
	"time"

	"github.com/weir-go/weir/headers"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/problems"
	"github.com/weir-go/weir/internal/testhook"
)

const maxNameLength = 64

// Option configures a [Limiter] or a [Guard]. One that does not apply to what
// is being built makes the constructor panic.
type Option struct {
	name  string
	needs features
	apply func(*settings, *problems.List)
}

// features is what an option needs of the limiter or guard that it is given to.
type features uint8

const (
	requests     features = 1 << iota // it decides requests, as every guard does
	quotaHeaders                      // its responses tell what is left

	noFeatures features = 0
)

type settings struct {
	name          string
	sharedStore   Store
	acceptsMemory bool
	clock         func() time.Time
	// storeSharesClock is set by a test of Weir's own, which moves the server's time too.
	storeSharesClock bool
	maxKeys          int
	logger           *slog.Logger
	maxWait          time.Duration
	forms            []headers.Form
	denialBody       func(headers.Denial) (string, []byte)
	skip             func(Request) bool
	inContext        bool
}

func configure(has features, opts []Option, faults *problems.List) settings {
	s := settings{maxKeys: memory.DefaultMaxKeys, maxWait: limits.DefaultMaxWait, forms: []headers.Form{headers.Draft11}}
	for opt := range problems.Options(faults, opts) {
		if opt.needs&has != opt.needs {
			faults.Addf("%s does not apply here; remove it, or give it to core.NewGuard", opt.name)
			continue
		}
		opt.apply(&s, faults)
	}
	if s.sharedStore != nil && s.name == "" {
		faults.Addf("WithStore needs WithName, so that two limits never share counts by accident; add core.WithName")
	}
	if s.sharedStore != nil && s.clock != nil && !s.storeSharesClock {
		faults.Addf("WithClock cannot move the time of a store, which keeps its own; " +
			"leave out WithStore to test on that clock in memory, or else leave out WithClock")
	}
	if has&requests != 0 {
		s.checkOneProcess(faults)
	}
	return s
}

func checkName(faults *problems.List, what, name string) {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, unprintable) {
		faults.Addf("%s must be 1 to %d printable ASCII characters, not %q", what, maxNameLength, name)
	}
}

func checkSet(faults *problems.List, option string, set bool) {
	if !set {
		faults.Addf("%s was given nil; give it a value, or leave the option out", option)
	}
}

// WithName names a limiter or guard, in logs and metrics and in a shared store.
func WithName(name string) Option {
	return Option{"WithName", noFeatures, func(s *settings, faults *problems.List) {
		checkName(faults, "WithName's name", name)
		s.name = name
	}}
}

// WithClock replaces the clock, for tests and simulations. By default, spans are
// monotonic, and calendars and fixed windows follow the wall clock.
// The clock is read under a lock, so it must not call Weir. Waiting
// still takes real time. A store keeps its own time, so this panics beside [WithStore].
func WithClock(now func() time.Time) Option {
	return Option{"WithClock", noFeatures, func(s *settings, faults *problems.List) {
		checkSet(faults, "WithClock", now != nil)
		s.clock = now
	}}
}

func init() {
	testhook.WithStoreClock = func(now func() time.Time) any {
		return Option{"WithClock", noFeatures, func(s *settings, _ *problems.List) { s.clock, s.storeSharesClock = now, true }}
	}
}

// WithMaxKeys caps the keys held in memory for each rule, at about two million
// by default. At the cap, expired keys go first, then those that have used
// least, so a flood of new keys does not free a blocked one. It can make a
// partly used one start afresh. Dropping a live key is logged.
func WithMaxKeys(n int) Option {
	return Option{"WithMaxKeys", noFeatures, func(s *settings, faults *problems.List) {
		if n < 1 {
			faults.Addf("WithMaxKeys must be at least 1, not %d", n)
		}
		s.maxKeys = n
	}}
}

// WithLogger sends warnings and errors to logger in place of slog's default.
// Each kind is logged at most once a minute.
func WithLogger(logger *slog.Logger) Option {
	return Option{"WithLogger", noFeatures, func(s *settings, faults *problems.List) {
		checkSet(faults, "WithLogger", logger != nil)
		s.logger = logger
	}}
}

// WithMaxWait is the longest that a guard delays a request in a [LeakyBucket] or an
// [InFlightQueue], 30 s by default, and never over half of an http.Server's WriteTimeout. A
// request that would wait longer gets a 429.
func WithMaxWait(d time.Duration) Option {
	return Option{"WithMaxWait", requests, func(s *settings, faults *problems.List) {
		if d < 0 {
			faults.Addf("WithMaxWait must not be negative, not %v; zero means no waiting", d)
		}
		s.maxWait = d
	}}
}

// WithHeaders chooses a guard's quota headers, [headers.Draft11] by default.
// With no forms it sends none. Retry-After is always sent.
func WithHeaders(forms ...headers.Form) Option {
	return Option{"WithHeaders", quotaHeaders, func(s *settings, _ *problems.List) { s.forms = forms }}
}

// WithDenialBody replaces the body of a guard's 429, on every framework.
func WithDenialBody(render func(headers.Denial) (mediaType string, body []byte)) Option {
	return Option{"WithDenialBody", requests, func(s *settings, faults *problems.List) {
		checkSet(faults, "WithDenialBody", render != nil)
		s.denialBody = render
	}}
}

// WithSkip lets the requests that skip picks pass all of a guard's rules, uncounted.
func WithSkip(skip func(Request) bool) Option {
	return Option{"WithSkip", requests, func(s *settings, faults *problems.List) {
		checkSet(faults, "WithSkip", skip != nil)
		s.skip = skip
	}}
}

// WithDecisionInContext lets a handler read its request's decision with
// [DecisionFrom]. It is off by default because net/http must copy a request to
// change its context.
func WithDecisionInContext() Option {
	return Option{"WithDecisionInContext", requests, func(s *settings, _ *problems.List) { s.inContext = true }}
}
