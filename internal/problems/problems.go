// Package problems collects what is wrong with a configuration, so that one
// panic can report all of it.
package problems

import (
	"fmt"
	"iter"
	"reflect"
	"strings"
)

// List is the faults found so far.
type List []string

// Addf notes a fault.
func (l *List) Addf(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

// Check panics if there is any fault. caller is the function that the user called.
func (l *List) Check(caller string) {
	switch len(*l) {
	case 0:
	case 1:
		panic(fmt.Errorf("weir: %s: %s", caller, (*l)[0]))
	default:
		panic(fmt.Errorf("weir: %s has %d problems:\n  - %s", caller, len(*l), strings.Join(*l, "\n  - ")))
	}
}

// Options yields each option that can be applied. One that is the zero value of its type is noted as a fault.
func Options[O any](faults *List, opts []O) iter.Seq[O] {
	return func(yield func(O) bool) {
		for i, opt := range opts {
			if reflect.ValueOf(opt).IsZero() {
				faults.Addf("option %d is the zero %s; leave it out, or make it with one of the package's functions", i+1, reflect.TypeFor[O]().Name())
			} else if !yield(opt) {
				return
			}
		}
	}
}
