package keyfunc

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/problems"
)

// User is the user whom earlier middleware stored under key: in the context,
// with gin's or echo's Set, or in fiber's Locals. The value is a string, an
// integer or a fmt.Stringer. Any other type is a logged 500; read it with [Func].
//
// core.Client's User finds every User key, so read anything else, such as an
// organisation, with [Value]. A guard with two different User keys panics.
func User[K comparable](key K) core.Key {
	var faults problems.List
	source, read := storedUnder("keyfunc.User", &faults, key)
	faults.Check("keyfunc.User")
	user := stringKey{kind: keys.User, source: source[:min(len(source), keys.MaxName)], name: "user"}.key(read)
	if reflect.ValueOf(key).Comparable() { // K may be an interface
		unwrap(user).Users = []any{key}
	}
	return user
}

// Value is what earlier middleware stored under key, such as an organisation. It
// is read as a [User] is, but has a name of its own, by which core.Client's Named finds it.
func Value[K comparable](name string, key K) core.Key {
	var faults problems.List
	checkName(&faults, name)
	_, read := storedUnder("keyfunc.Value", &faults, key)
	faults.Check("keyfunc.Value")
	return stringKey{kind: keys.Func, source: name, name: name, scope: keys.SomeClients}.key(read)
}

// storedUnder describes a context key, and returns a function that reads its value as text.
func storedUnder[K comparable](caller string, faults *problems.List, key K) (source string, read func(core.Source) (string, error)) {
	boxed := any(key)
	if boxed == nil {
		faults.Addf("the key is nil; give the one that your middleware stores the value under")
	}
	source = fmt.Sprintf("%T%s", key, label(reflect.Indirect(reflect.ValueOf(key))))
	return source, func(src core.Source) (string, error) {
		stored := src.Value(boxed)
		value := reflect.ValueOf(stored)
		if !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
			return "", nil
		}
		if id, ok := scalar(value); ok {
			return id, nil
		}
		if named, ok := stored.(fmt.Stringer); ok {
			return named.String(), nil
		}
		return "", fmt.Errorf("%s: the value under %s is a %T, not a string, integer or fmt.Stringer", caller, source, stored)
	}
}

// label tells context keys of one type apart by their contents. It leaves out
// addresses, which would differ across a fleet.
func label(v reflect.Value) (text string) {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			text += label(v.Field(i))
		}
	} else if value, ok := scalar(v); ok {
		text = " " + value
	}
	return text
}

func scalar(v reflect.Value) (string, bool) {
	switch {
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	default:
		return "", false
	}
}
