package remote

import (
	"context"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/memory"
	"github.com/weir-go/weir/internal/store"
)

const (
	// floodDenials, each within rememberFor of the last, make a flood.
	floodDenials = 32
	rememberFor  = int64(100 * time.Millisecond)
	// refreshEvery lets one request of a flood through, so that a new answer
	// arrives before the last one lapses.
	refreshEvery = rememberFor / 2
)

// floods is the stage that repeats the server's denial of a request that keeps coming.
//
// It goes by the whole request, not by its ops. An op that is known to deny says
// nothing of the others, which may deny for longer, or be due a strike.
type floods struct {
	next   stage
	memory *memory.Memory
	table  *memory.Table[flood]
	// versions counts the adjustments of keys, by their hashes. They are part of a
	// request's ID, so an adjustment forgets even the answers that are on their way.
	versions [4096]atomic.Uint32
}

type flood struct {
	denials int
	// asked is when a request was last let through, and heard when one was last denied.
	asked, heard int64
	// results is that denial, which may be repeated until expires.
	results []store.Result
	expires int64
	// lapses bounds that in real time, since the memory's clock may be a test's, and stand still.
	lapses time.Time
}

func (f flood) timeLeft(now int64) int64 {
	if f.denials == 0 {
		return 0
	}
	return max(f.heard+rememberFor-now, 0)
}

func newFloods(next stage, m *memory.Memory) *floods {
	return &floods{next: next, memory: m, table: memory.NewTable(m, int64(time.Minute), flood.timeLeft)}
}

func (f *floods) Decide(ctx context.Context, ops []store.Op, out []store.Result, mode store.Mode) error {
	id, now := f.id(ops, mode), f.memory.Now()
	f.memory.Tidy(now)
	if mode.Charges() && f.recall(id, now, out) {
		runtime.Gosched() // callers that retry in a loop would never block, and so starve those that wait for the server
		return nil
	}
	err := f.next.Decide(ctx, ops, out, mode)
	if mode.Charges() && err == nil {
		f.note(id, now, ops, out)
	}
	return err
}

func (f *floods) Adjust(ctx context.Context, changes []store.Adjustment) (missed bool, err error) {
	defer func() {
		for i := range changes {
			f.forget(changes[i].Key)
		}
	}()
	return f.next.Adjust(ctx, changes)
}

func (f *floods) version(keyHash uint64) *atomic.Uint32 {
	return &f.versions[keyHash%uint64(len(f.versions))]
}

// id hashes all that the answer to ops depends on.
func (f *floods) id(ops []store.Op, mode store.Mode) uint64 {
	id := uint64(mode)
	for i := range ops {
		op, key := &ops[i], f.memory.Hash(ops[i].Key)
		cost := uint64(op.Cost)
		if op.CheckOnly {
			cost = ^cost
		}
		version := f.version(key).Load()
		if len(op.Owner) > 0 {
			version += f.version(f.memory.Hash(op.Owner)).Load()
		}
		for _, part := range [...]uint64{key, uint64(version), op.Limit.ID, cost, uint64(op.MaxWait)} {
			hi, lo := bits.Mul64(id^part, 0x9e3779b97f4a7c15)
			id = hi ^ lo
		}
	}
	return id
}

// recall reports whether it has answered a request, with the last denial as of now.
func (f *floods) recall(id uint64, now int64, out []store.Result) bool {
	f.table.Lock(id)
	known := f.table.Get(id)
	now = max(now, min(known.heard, now+rememberFor)) // that may have come since the clock was read
	usable := known.results != nil && now >= known.heard && now < known.expires && time.Until(known.lapses) > 0
	if usable && now-known.asked >= refreshEvery {
		usable, known.asked = false, now
		f.table.Put(id, known, now)
	}
	f.table.Unlock(id)
	if !usable {
		return false
	}
	age := now - known.heard
	for i, r := range known.results {
		r.Now, r.Wait, r.Reset = r.Now+age, max(r.Wait-age, 0), max(r.Reset-age, 0)
		out[i] = r
	}
	return true
}

// note records the answer to a request that was sent at asked.
func (f *floods) note(id uint64, asked int64, ops []store.Op, out []store.Result) {
	if slices.ContainsFunc(out, func(r store.Result) bool { return r.DecidedBy != store.ByStore }) {
		return
	}
	f.table.Lock(id)
	defer f.table.Unlock(id)
	known, now := f.table.Get(id), f.memory.Now()
	if store.Admitted(ops, out) || lacksSlots(ops, out) {
		if known.results != nil {
			known.results = nil
			f.table.Put(id, known, now)
		}
		return
	}
	if known.timeLeft(now) == 0 {
		known = flood{}
	}
	known.denials, known.asked, known.heard = min(known.denials+1, floodDenials), max(known.asked, asked), now
	if known.denials == floodDenials {
		known.results, known.expires, known.lapses = slices.Clone(out), now+rememberFor, time.Now().Add(time.Duration(rememberFor))
		for _, r := range out {
			if !r.Allowed { // the server may have answered as soon as it was asked
				known.expires = min(known.expires, algo.Later(asked, r.Wait))
			}
		}
	}
	f.table.Put(id, known, now)
}

// lacksSlots reports a denial by an InFlight limit, which may end at any moment.
func lacksSlots(ops []store.Op, out []store.Result) bool {
	for i := range ops {
		if ops[i].Limit.Kind == algo.InFlight && ops[i].Denies(&out[i]) {
			return true
		}
	}
	return false
}

func (f *floods) forget(key []byte) { f.version(f.memory.Hash(key)).Add(1) }
