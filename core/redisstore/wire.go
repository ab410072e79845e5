package redisstore

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
)

// The script's one argument is a run of requests. Each starts with a byte for how
// many times it is made, on successive keys, and 32 bits for its number of claims.
// Those follow, with big-endian doubles for numbers:
//
//	bytes:   verb, kind, dry run, has a penalty, is a tier
//	numbers: cost, n, per, capacity, x, y
//	then:    a tier's text and a zero byte; a penalty's first, max and forgive
//
// x and y are a bucket's ceiling in a decision, and the receipt's microseconds
// and nanoseconds in a refund. Each claim takes its key from KEYS, then its list
// of tiers, then its penalty's. The reply is the time, and a reading for each
// limit and penalty that was judged. None of this is stored, so it can change.

const microsecond = 1000

type verb byte

// The first three verbs are the values of store.Mode.
const (
	refund verb = iota + 3
	leave
	forget
)

// request is claims that the script settles as one.
type request struct {
	slot     string
	keys     []string
	claims   []byte
	count    uint32
	readings int
}

func (r *request) add(v verb, kind algo.Kind, dryRun, penalised, isTier bool) {
	r.count++
	r.claims = append(r.claims, byte(v), byte(kind), flag(dryRun), flag(penalised), flag(isTier))
}

func (r *request) addNumbers(numbers ...int64) {
	for _, n := range numbers {
		r.claims = binary.BigEndian.AppendUint64(r.claims, math.Float64bits(float64(n)))
	}
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (r *request) decide(p part, mode store.Mode) {
	var x, y int64
	if p.twin.bucket != nil {
		x, y = p.twin.bucket.Ceiling(p.Ask(false))
	}
	penalty := p.Meter.Rule.Penalty
	r.add(verb(mode), p.Meter.Spec.Kind, p.DryRun, penalty != nil, p.twin.tier != "")
	r.addNumbers(p.Cost, p.twin.n, p.twin.per, p.Meter.Capacity, x, y)
	r.keys, r.readings = append(r.keys, p.state), r.readings+1
	if p.twin.tier != "" {
		r.keys, r.claims = append(r.keys, p.stem+tiersSuffix), append(append(r.claims, p.twin.tier...), 0)
	}
	if penalty != nil {
		r.addNumbers(penalty.First, penalty.Max, penalty.Forgive)
		r.keys, r.readings = append(r.keys, p.stem+strikesSuffix), r.readings+1
	}
}

func (r *request) refund(p part, how store.Amendment) {
	v := refund
	if how == store.Leave {
		v = leave
	}
	r.add(v, p.Meter.Spec.Kind, false, false, false)
	r.addNumbers(p.Cost, p.twin.n, p.twin.per, p.Meter.Capacity, p.Receipt/microsecond, p.Receipt%microsecond)
	r.keys, r.readings = append(r.keys, p.state), r.readings+1
}

func (r *request) forget(keys ...string) {
	for _, key := range keys {
		r.add(forget, 0, false, false, false)
		r.addNumbers(0, 0, 0, 0, 0, 0)
		r.keys = append(r.keys, key)
	}
}

// argument is the requests of one run of the script.
type argument struct {
	bytes []byte
	last  int // where the latest request starts
}

// add counts a request that differs from the one before only in its keys, as
// most do, so that the script reads it once.
func (a *argument) add(r *request) {
	const headerSize = 1 + 4
	if len(a.bytes) > 0 && a.bytes[a.last] < math.MaxUint8 && bytes.Equal(a.bytes[a.last+headerSize:], r.claims) {
		a.bytes[a.last]++
		return
	}
	a.last = len(a.bytes)
	a.bytes = append(binary.BigEndian.AppendUint32(append(a.bytes, 1), r.count), r.claims...)
}

// newProbe charges a key of its own, because a server that is demoted or out of
// memory still answers reads.
func newProbe(slot string) *request {
	r := &request{slot: slot, keys: []string{slot + ":probe"}, readings: 1}
	r.add(verb(store.Charge), algo.FixedWindow, false, false, false)
	r.addNumbers(1, 1e9, 1e9, 1e9, 0, 0)
	return r
}

// reading is the script's word on one key: its verdict, and the state that it
// found, in the terms of that algorithm's judge.
type reading struct {
	admits, unreadable bool
	x, y, z            int64
}

const timeSize, readingSize = 8, 2 + 3*8

// reply is one request's part of the script's.
type reply struct {
	now      int64
	readings string
}

func (r reply) reading(i int) reading {
	s := r.readings[i*readingSize:]
	return reading{s[0] == 1, s[1] == 1, number(s[2:]), number(s[10:]), number(s[18:])}
}

func number(s string) int64 {
	return int64(min(math.Float64frombits(binary.BigEndian.Uint64([]byte(s[:8]))), 1<<62))
}
