package redisstore

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-go/weir/internal/algo"
	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
)

// A script must be given the names of its keys, and only the server knows which limit a client's key
// is on. So when the script finds that a key may have to move, it charges nothing and says so.
// Go then reads the old limit's state, and asks again with the move.

// errMoving is the answer to a request that needs its keys' moves.
var errMoving = errors.New("a key is on another limit")

// keyMove is what Go has found out about an op's key. The zero keyMove is that it stays.
type keyMove struct {
	algo.Move
	// from is nil if it stays.
	from *store.Limit
}

// findMoves only reads, so its error is never in doubt.
func (b *backend) findMoves(ctx context.Context, ops []store.Op) ([]keyMove, error) {
	moves := make([]keyMove, len(ops))
	for i := range ops {
		if !ops[i].Limit.MayMove() {
			continue
		}
		var err error
		moves[i], err = b.findMove(ctx, ops[i].Target)
		if err != nil {
			return nil, remote.Harmless(err)
		}
	}
	return moves, nil
}

func (b *backend) findMove(ctx context.Context, t store.Target) (keyMove, error) {
	_, from, err := b.Tiers(ctx, t)
	if from.Kind == 0 {
		from = t.Limit.Rule.Default.Spec
	}
	if err != nil || from.Stateless() || !t.Limit.MovesFrom(from) {
		return keyMove{}, err
	}
	old := store.Op{Target: store.Target{Limit: t.Limit.Rule.LimitOf(from), Key: t.Key, Colocate: t.Colocate}}
	reply, err := b.decide(ctx, []store.Op{old}, store.Peek, make([]keyMove, 1))
	if err != nil {
		return keyMove{}, err
	}
	return keyMove{algo.NewMove(from, reply.States[0].Usage, t.Limit.Spec, reply.Now), old.Limit}, nil
}

// followKeys returns a copy of changes, with each under the limit that it goes to. Like findMoves, it only reads.
func (b *backend) followKeys(ctx context.Context, changes []store.Adjustment) ([]store.Adjustment, error) {
	changes = slices.Clone(changes)
	for i := range changes {
		a := &changes[i]
		if !a.FollowsKey() {
			continue
		}
		move, err := b.findMove(ctx, a.Target)
		if err != nil {
			return nil, remote.Harmless(err)
		}
		if move.State != nil {
			a.Limit = move.from
		}
	}
	return changes, nil
}
