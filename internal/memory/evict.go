package memory

import "slices"

// A full shard frees one part in evictShare of its keys at a time, so that a
// flood pays for one scan per batch and not per key.
const (
	evictShare = 64
	maxBatch   = shardKeys / evictShare
)

type victim struct{ rank, tag uint64 }

// evict makes room in a full shard. Expired keys go first, then those that
// have used least, and last those that are being denied.
func (t *table[S]) evict(sh *shard[S], now int64) {
	var buf [maxBatch + 1]victim
	batch := min(max(t.shardCap/evictShare, 1), maxBatch)
	victims := buf[:0]
	// Ties go to the first found, so the scan starts somewhere new each time.
	i := int(uint64(t.memory.dropped.Load()) * 0x9E3779B97F4A7C15 % uint64(len(sh.slots)))
	for range sh.slots {
		if i++; i == len(sh.slots) {
			i = 0
		}
		if s := &sh.slots[i]; s.tag != 0 {
			if v := t.rank(s, now); len(victims) < batch || v.rank < victims[batch-1].rank {
				at, _ := slices.BinarySearchFunc(victims, v, byRank)
				victims = slices.Insert(victims, at, v)
				victims = victims[:min(len(victims), batch)]
			}
		}
	}
	if victims[0].rank == 0 {
		t.dropExpired(sh, now)
		return
	}
	for _, v := range victims {
		i, _ := sh.probe(v.tag)
		t.remove(sh, i)
	}
	t.memory.dropped.Add(int64(len(victims)))
	t.memory.unreported.Add(int64(len(victims)))
}

func (t *table[S]) rank(s *slot[S], now int64) victim {
	rank := uint64(t.shape.Used(s.state, now))
	if rank > 0 {
		rank |= s.tag & deniedBit << 63
	}
	return victim{rank, s.tag &^ deniedBit}
}

// byRank orders a newcomer after its equals.
func byRank(held, newcomer victim) int {
	if held.rank <= newcomer.rank {
		return -1
	}
	return 1
}

func (t *table[S]) dropExpired(sh *shard[S], now int64) {
	for i := 0; i < len(sh.slots); {
		if s := &sh.slots[i]; s.tag != 0 && t.shape.Used(s.state, now) == 0 {
			t.remove(sh, i) // which may move another key here
		} else {
			i++
		}
	}
}
