package core

import (
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/limits"
	"github.com/weir-go/weir/internal/problems"
)

// Penalty blocks a key that runs out, for longer each time. The zero Penalty
// is none; any other needs all three spans, from 1 ms to 92 days.
//
// A strike is the rule's own denial of a key that is not blocked. It uses no
// quota, and retrying during a block does not lengthen it. Retry-After is the
// later of the block's end and the limit's own wait.
type Penalty struct {
	// Block is the length of the first block. Each repeat doubles it.
	Block time.Duration
	// Max is the longest block.
	Max time.Duration
	// Forgive is how long after a block ends, with no new strike, that the
	// key's strikes are forgotten.
	Forgive time.Duration
}

func (p Penalty) check(faults *problems.List, label string) {
	if p == (Penalty{}) {
		return
	}
	limits.CheckSpan(faults, label+".Block", p.Block)
	limits.CheckSpan(faults, label+".Max", p.Max)
	limits.CheckSpan(faults, label+".Forgive", p.Forgive)
	if p.Max > 0 && p.Max < p.Block {
		faults.Addf("%s.Max (%v) is shorter than its Block (%v)", label, p.Max, p.Block)
	}
}

func (p Penalty) algorithm() *algo.Penalty {
	if p == (Penalty{}) {
		return nil
	}
	return &algo.Penalty{First: int64(p.Block), Max: int64(p.Max), Forgive: int64(p.Forgive)}
}
