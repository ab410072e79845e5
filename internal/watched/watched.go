// Package watched checks what promlimit and admin are given to watch.
package watched

import (
	"reflect"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/problems"
)

// Check notes a list that is empty, or has a nil or two of one name.
func Check(faults *problems.List, all []core.Observable) {
	if len(all) == 0 {
		faults.Addf("there are no guards or limiters; give at least one")
	}
	named := map[string]bool{}
	for i, o := range all {
		if v := reflect.Indirect(reflect.ValueOf(o)); !v.IsValid() || v.IsZero() {
			faults.Addf("guard %d is nil or zero; make it with core.NewGuard, NewLoginGuard or NewLimiter", i+1)
			continue
		}
		name := o.Status().Name
		if named[name] {
			faults.Addf("two are named %q; give each its own with core.WithName, and leave out the guards that With returns", name)
		}
		named[name] = true
	}
}
