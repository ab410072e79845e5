package redisstore

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// The script's one argument is a run of requests. Numbers are big-endian doubles, and flags are bytes.
//
//	request: a byte for how many times it is made, on successive keys; 32 bits for its
//	         number of ops; the flags adjusts and bounded; its ops; its bounds (calendar.go)
//	op:      verb; algorithm; the flags optional, tiered, penalised, listed and estimated; cost; capacity;
//	         the algorithm's own fields (its parse, in Lua); if tiered, the tier's text and
//	         a zero byte, and what [request.addTier] says of a move; if penalised, first, max and forgive; if listed, the member's digest;
//	         if estimated, the units to open or close; the verb's own fields (adjust.lua)
//
// An op takes from KEYS its state, then its last tier, its set of tiers and its state under the
// rule's own limit, its strikes, its owner's list and its estimates.
// The reply is the time, and a [found] for each limit, sum of estimates and penalty that was read.
// None of this is stored, so it can change, together with the Lua.

const microsecond = 1000

const verbDelete, verbList, verbMark = 'd', 'L', 'm'

var (
	modeVerbs       = [...]byte{store.Peek: 'p', store.StrikeOnly: 's', store.ChargeOnly: 'o', store.Charge: 'c'}
	adjustmentVerbs = [...]byte{store.Refund: 'r', store.Cancel: 'x', store.Debit: '+', store.Renew: 'N', store.Release: 'R', store.Revoke: 'M'}
)

// request is ops that the script runs as one.
type request struct {
	// adjusts says that the ops are not a decision.
	adjusts bool
	slot    string
	keys    []string
	ops     []byte
	count   uint32
	states  int // in the reply

	calendars []calendarOp
}

// scriptOp is what the script does to one key. Parts that do not apply are zero.
type scriptOp struct {
	verb     byte
	names    names
	limit    *scriptLimit
	cost     int64
	optional bool
	tiered   tiering
	// own is the name of the state under the rule's own limit, if the key could move from there.
	own     string
	move    *algo.Move
	penalty *algo.Penalty
	// list is the name of the list that the key is on.
	list string
	// ceilingUnits and ceilingTicks are a bucket's.
	ceilingUnits, ceilingTicks int64
	lease                      uint64
	// estimated says that the op reads the open estimates, and estimate is what it opens or closes.
	estimated bool
	estimate  int64
}

// tiering is what the script does about a key's tiers.
type tiering byte

const (
	untiered tiering = iota
	recorded         // it notes which are charged
	watched          // it also refuses the request if the key may have to move
	moved            // it moves the key first
)

func (op *scriptOp) watch(limit *store.Limit) {
	op.tiered = watched
	if own := limit.Rule.Default; !own.Stateless() && limit.MovesFrom(own.Spec) {
		op.own = op.names.rulePrefix + limitOf(own).suffix
	}
}

var noLimit = &scriptLimit{}

func (r *request) add(op *scriptOp) {
	r.slot, r.count, r.keys = op.names.slot, r.count+1, append(r.keys, op.names.state)
	r.ops = append(r.ops, op.verb, op.limit.code, flag(op.optional), byte(op.tiered), flag(op.penalty != nil), flag(op.list != ""), flag(op.estimated))
	r.addNumbers(op.cost, op.limit.capacity)
	r.addNumbers(op.limit.fields...)
	switch {
	case op.limit.bucket != nil:
		r.addNumbers(op.ceilingUnits, op.ceilingTicks)
	case op.limit.periods != nil:
		r.calendars = append(r.calendars, calendarOp{op.limit.periods, len(r.ops)})
		r.addNumbers(0)
	case op.limit.code == codeInFlight:
		r.ops = binary.BigEndian.AppendUint64(r.ops, op.lease)
	}
	if op.tiered != untiered {
		r.addTier(op)
	}
	if op.penalty != nil {
		r.keys = append(r.keys, op.names.rulePrefix+strikesSuffix)
		r.addNumbers(op.penalty.First, op.penalty.Max, op.penalty.Forgive)
	}
	if op.list != "" {
		r.keys, r.ops = append(r.keys, op.list), append(r.ops, op.names.digest...)
	}
	if op.estimated {
		r.keys = append(r.keys, op.names.rulePrefix+estimatesSuffix)
		r.addNumbers(op.estimate)
	}
}

// addTier ends a watched op with the flag own, and a calendar's text and a zero byte.
// It ends a moved one with how long the old state lasts, and three numbers for the new.
func (r *request) addTier(op *scriptOp) {
	r.keys, r.ops = append(r.keys, op.names.rulePrefix+lastSuffix), append(append(r.ops, op.limit.tier...), 0)
	if op.limit.tier != "" {
		r.keys = append(r.keys, op.names.rulePrefix+tiersSuffix)
	}
	if op.own != "" {
		r.keys = append(r.keys, op.own)
	}
	switch op.tiered {
	case watched:
		r.ops = append(append(append(r.ops, flag(op.own != "")), op.limit.calendar...), 0)
	case moved:
		var state [3]int64
		copy(state[:], op.move.State)
		r.addNumbers(op.move.Lasts, state[0]/microsecond, state[1], state[2])
	}
}

func (r *request) addNumbers(numbers ...int64) {
	for _, n := range numbers {
		r.ops = binary.BigEndian.AppendUint64(r.ops, math.Float64bits(float64(n)))
	}
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// decide takes a nil move until Go has looked for one.
func (r *request) decide(op *store.Op, n names, list string, mode store.Mode, move *keyMove) {
	if op.CheckOnly {
		mode = mode.WithoutCharging()
	}
	rule := op.Limit.Rule
	s := scriptOp{
		verb: modeVerbs[mode], names: n, limit: limitOf(op.Limit), cost: op.Cost,
		optional: op.Optional, tiered: tiering(flag(rule.HasTiers())), penalty: rule.Penalty, list: list, lease: op.Lease,
		estimated: op.Limit.HasEstimates(), estimate: op.Estimate(),
	}
	if move != nil && move.from != nil {
		s.tiered, s.move = moved, &move.Move
	} else if move == nil && op.Limit.MayMove() {
		s.watch(op.Limit)
	}
	if s.limit.bucket != nil {
		s.ceilingUnits, s.ceilingTicks = s.limit.bucket.Ceiling(op.Request(false))
	}
	r.add(&s)
	r.states += 1 + int(flag(s.estimated)+flag(rule.Penalty != nil))
}

// adjust adds any change but a reset. One that can make a key live longer keeps its tier listed.
func (r *request) adjust(a *store.Adjustment, n names, list string, followed bool) {
	s := scriptOp{verb: adjustmentVerbs[a.Kind], names: n, limit: limitOf(a.Limit), cost: a.Cost, lease: a.Lease, estimated: a.Estimate > 0, estimate: a.Estimate}
	s.tiered = tiering(flag(a.Limit.Rule.HasTiers() && (a.Kind == store.Debit || a.Kind == store.Renew)))
	if !followed && a.FollowsKey() {
		s.watch(a.Limit)
	}
	if a.Kind == store.Debit && s.limit.bucket != nil {
		s.ceilingUnits, s.ceilingTicks = s.limit.bucket.MostDebt()
	}
	refunds := a.Kind == store.Refund || a.Kind == store.Cancel
	if refunds && list != "" {
		s.list, s.penalty = list, a.Limit.Rule.Penalty
	}
	r.add(&s)
	r.states++
	if refunds || a.Kind == store.Debit {
		r.addNumbers(a.Receipt/microsecond, a.Receipt%microsecond)
	}
}

// delete adds the op that deletes one key, and takes its client off a list if there is one.
func (r *request) delete(n names, list string) {
	r.add(&scriptOp{verb: verbDelete, names: n, limit: noLimit, list: list})
}

// list adds the op that lists a member for a span.
func (r *request) list(list, member names, span int64) {
	r.add(&scriptOp{verb: verbList, names: list, limit: noLimit})
	r.ops = append(r.ops, member.digest...)
	r.addNumbers(span)
}

// mark adds the op that has the script skip the rest of the request, if it has seen it before.
func (r *request) mark(n names, m remote.Mark) {
	r.add(&scriptOp{verb: verbMark, names: n, limit: noLimit})
	r.addNumbers(m.Number, m.KeepFor)
	r.states++
}

// argument is the requests of one run of the script.
type argument struct {
	bytes []byte
	last  int // where the latest request starts
}

// add counts a request that differs from the one before only in its keys, as
// most do, so that the script reads it once.
func (a *argument) add(r *request) {
	const headerSize = 1 + 4 + 2
	if len(a.bytes) > 0 && a.bytes[a.last] < math.MaxUint8 && bytes.Equal(a.bytes[a.last+headerSize:], r.ops) {
		a.bytes[a.last]++
		return
	}
	a.last = len(a.bytes)
	a.bytes = binary.BigEndian.AppendUint32(append(a.bytes, 1), r.count)
	a.bytes = append(append(a.bytes, flag(r.adjusts), flag(len(r.calendars) > 0)), r.ops...)
}

// found is the script's verdict on one key, and the state that it found. Each
// algorithm's check function, in Lua, says what the numbers are.
type found struct {
	allowed, unreadable bool
	numbers             [3]int64
}

const timeSize, stateSize = 8, 2 + 3*8

// answer is one request's part of the script's reply.
type answer struct {
	now    int64
	states string
	// late is set in place of those if the call has failed. It reads a reply that comes after all.
	late func() answer
}

// moving reports whether the script refused a request for want of a move. It marks the last state.
func (a *answer) moving() bool {
	return a.states != "" && a.states[len(a.states)-stateSize+1] == 2
}

// next takes the first state off.
func (a *answer) next() found {
	s := a.states
	a.states = s[stateSize:]
	return found{s[0] == 1, s[1] == 1, [3]int64{number(s[2:]), number(s[10:]), number(s[18:])}}
}

func number(s string) int64 {
	return int64(min(math.Float64frombits(binary.BigEndian.Uint64([]byte(s[:8]))), 1<<62))
}
