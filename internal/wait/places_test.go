package wait

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/algo"
)

// stepsForEach runs one instance's half of a queue, in which every other place is another's.
// A third of the waiters leave, from anywhere in it, while the rest start in turn.
func stepsForEach(t *testing.T, waiters int) int {
	const unit = int64(time.Hour)
	p, rng := &places{limit: algo.Spec{Kind: algo.LeakyBucket, N: 1, Per: unit}}, rand.New(rand.NewPCG(4, 4))
	all, now := make([]*waiter, waiters), int64(0)
	for i := range all {
		w := &waiter{cost: 1, promisedEnd: int64(2*i+2) * unit, due: time.Now(), timer: time.NewTimer(time.Hour)}
		p.add(w.promisedEnd, 1, w)
		p.moveUp(now)
		all[i] = w
	}
	leavers := rng.Perm(waiters)
	for turn := int64(2); p.waiters.Len() > 0; {
		w, leaves := p.waiters.Front().Value.(*waiter), rng.IntN(3) == 0
		if leaves {
			for all[leavers[0]].timer == nil {
				leavers = leavers[1:]
			}
			w = all[leavers[0]]
		} else if end := w.promisedEnd - int64(w.gain); end != turn*unit {
			t.Fatalf("a waiter starts in place %d, want %d", end/unit, turn)
		} else {
			now, turn = end-unit, turn+2
		}
		p.remove(w, !leaves)
		w.timer = nil
		p.expire(now)
		p.moveUp(now)
	}
	return p.steps / waiters
}

func TestWorkForEachWaiterDoesNotGrowWithTheQueue(t *testing.T) {
	short, long := stepsForEach(t, 250), stepsForEach(t, 16_000)
	if short == 0 || long > short*5/4 {
		t.Errorf("each waiter took %d steps in a long queue, and %d in a short one", long, short)
	}
}
