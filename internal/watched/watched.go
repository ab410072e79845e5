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
		faults.Addf("there are no guards or limiters")
	}
	named := map[string]bool{}
	for i, o := range all {
		if o == nil || reflect.ValueOf(o).IsZero() {
			faults.Addf("guard %d is nil", i+1)
			continue
		}
		name := o.Status().Name
		if named[name] {
			faults.Addf("two are named %q; give each its own with core.WithName", name)
		}
		named[name] = true
	}
}
