package remote_test

import (
	"errors"
	"testing"

	"github.com/weir-go/weir/internal/store"
	"github.com/weir-go/weir/internal/store/remote"
	"github.com/weir-go/weir/internal/test/testkit"
)

func (in *instance) debit(op store.Op, cost int64, by store.DecidedBy) error {
	return testkit.Err(in.Adjust(in.Context(), []store.Adjustment{{Target: op.Target, Kind: store.Debit, Cost: cost, DecidedBy: by}}))
}

func TestDebitGoesToWhoeverDecided(t *testing.T) {
	for by, want := range map[store.DecidedBy][2]string{store.ByStore: {"Ll", "+-"}, store.FailedOpen: {"Ll", "+-"}, store.ByFallback: {"Ll", "+++"}} {
		run(t, remote.LimitLocally, func(in *instance) {
			op := in.op("a", 3)
			testkit.NoError(in, in.debit(op, 2, by))
			in.fail(errDown)
			in.expect(want[0], op)
			in.heal()
			in.expect(want[1], op)
		})
	}
}

func TestDebitDuringAnOutage(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op := in.op("a", 3)
		in.fail(errDown)
		testkit.NoError(in, in.debit(op, 2, store.ByStore))
		in.expect("Ll", op)
	})
	for _, policy := range []remote.Policy{remote.FailOpen, remote.FailClosed} {
		run(t, policy, func(in *instance) {
			in.fail(errDown)
			testkit.Equal(in, "unavailable", errors.Is(in.debit(in.op("a", 3), 2, store.ByStore), store.ErrUnavailable), true)
		})
	}
}

func TestCheckOnlyIsNeverCharged(t *testing.T) {
	run(t, remote.LimitLocally, func(in *instance) {
		op, other := in.op("a", 1), in.op("b", 100)
		check := op
		check.CheckOnly = true
		in.expect("++", check)
		in.expect("++", other, check)
		in.expect("+", op)
		in.expect("-", check)

		check = in.op("c", 1)
		check.CheckOnly = true
		in.fail(errDown)
		in.expect("LL", check)
		in.expect("LL", check, other)
		r := in.decide(other, check)[1]
		testkit.Equal(in, "uncharged, with a unit left", !r.Charged && r.Remaining == 1, true)
	})
}
