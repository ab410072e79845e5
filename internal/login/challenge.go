package login

import "github.com/weir-go/weir/internal/store"

// Challenge is how many attempts must already stand against a pair, an account or an
// address for the next to be challenged. Zero is never.
type Challenge struct{ Pair, Account, IP int }

// challenges reports whether one result of an admitted attempt calls for a challenge.
func (p *Policy) challenges(limit *store.Limit, r *store.Result) bool {
	if p.Challenge == (Challenge{}) && p.rules[Site] == nil {
		return false
	}
	earlier := limit.Capacity - r.Remaining - 1 // the attempts that stood before this one was charged
	reached := func(n int) bool { return n > 0 && earlier >= int64(n) }
	switch p.layerOf(limit) {
	case Pair, Device:
		return reached(p.Challenge.Pair)
	case Account:
		return reached(p.Challenge.Account)
	case IP:
		return reached(p.Challenge.IP)
	case InARow:
		return 2*earlier >= limit.Capacity
	case Site:
		return !r.Allowed
	default:
		return false
	}
}
