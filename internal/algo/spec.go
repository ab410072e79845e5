package algo

// Kind names an algorithm. The zero Kind is no limit at all.
type Kind uint8

// The kinds of limit.
const (
	TokenBucket Kind = iota + 1
	LeakyMeter
	LeakyBucket
	FixedWindow
	SlidingLog
	SlidingCounter
	StrictWindow
	Unlimited
	Blocked
	InFlight
	Calendar
	FirstUseWindow
)

var kindNames = [...]string{
	TokenBucket:    "token-bucket",
	LeakyMeter:     "leaky-meter",
	LeakyBucket:    "leaky-bucket",
	FixedWindow:    "fixed-window",
	SlidingLog:     "sliding-log",
	SlidingCounter: "sliding-counter",
	StrictWindow:   "strict-window",
	Unlimited:      "unlimited",
	Blocked:        "blocked",
	InFlight:       "in-flight",
	Calendar:       "calendar",
	FirstUseWindow: "window-from-first-use",
}

func (k Kind) String() string { return kindNames[k] }

// IsBucket reports whether [Bucket] implements the kind.
func (k Kind) IsBucket() bool { return k == TokenBucket || k == LeakyMeter || k == LeakyBucket }

// IsLog reports whether [Log] implements the kind.
func (k Kind) IsLog() bool { return k == SlidingLog || k == StrictWindow }

// Spec is a limit's numbers: N units per Per nanoseconds.
type Spec struct {
	Kind Kind
	N    int64
	Per  int64
	// Size is a bucket's burst, capacity or queue. Windows have none, and InFlight may have a queue.
	// A calendar keeps the number of its [Periods] here.
	Size int64
}

// Capacity is the largest cost that can ever be admitted.
func (s Spec) Capacity() int64 {
	switch s.Kind {
	case TokenBucket, LeakyMeter:
		return s.Size
	case LeakyBucket:
		return s.Size + 1 // one unit starts while the others wait
	case Unlimited:
		return int64(^uint(0) >> 1)
	case Blocked:
		return -1 // not even a cost of zero
	default:
		return s.N
	}
}

// Shape is the part of a limit that gives its state meaning. Limits of one
// shape share state, so a window keeps its usage when only N changes.
func (s Spec) Shape() Spec {
	s = s.Stored()
	if !s.Kind.IsBucket() {
		s.N = 0
	}
	return s
}

// TimeFor is how long a bucket takes to drain some units, rounded down.
func (s Spec) TimeFor(units int64) int64 {
	return quotient(mul(uint64(units), uint64(s.Per)), uint64(s.N))
}

// UnitsIn is how many whole units a bucket drains in a span.
func (s Spec) UnitsIn(span int64) int64 {
	return quotient(mul(uint64(span), uint64(s.N)), uint64(s.Per))
}

// Queues reports whether the limit delays callers to keep a pace.
func (s Spec) Queues() bool { return s.Kind == LeakyBucket }

// QueuesForSlots reports whether callers wait when an InFlight limit is full.
func (s Spec) QueuesForSlots() bool { return s.Kind == InFlight && s.Size > 0 }

// Stored is the limit as a server knows it. A queue for slots is each instance's own affair.
func (s Spec) Stored() Spec {
	if s.Kind == InFlight {
		s.Size = 0
	}
	return s
}

// Stateless reports whether the limit's answer is always the same, so that no store is asked.
func (s Spec) Stateless() bool { return s.Kind == Unlimited || s.Kind == Blocked }

// Unlimited reports whether the limit admits everything.
func (s Spec) Unlimited() bool { return s.Kind == Unlimited }
