package keyfunc

import (
	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

// Join gives each combination of its parts an allowance. A request that lacks
// any part has no key.
func Join(parts ...core.Key) core.Key { return wrap(keys.Join(members("keyfunc.Join", parts...)...)) }

// FirstOf is the first of its choices that the request has.
func FirstOf(choices ...core.Key) core.Key {
	return wrap(keys.FirstOf(members("keyfunc.FirstOf", choices...)...))
}

func members(caller string, all ...core.Key) []*def {
	var faults problems.List
	if len(all) == 0 {
		faults.Addf("there are no keys")
	}
	defs := make([]*def, len(all))
	for i, key := range all {
		defs[i] = unwrap(key)
		if defs[i] == nil {
			faults.Addf("key %d is the zero Key", i+1)
		}
	}
	faults.Check(caller)
	return defs
}
