package record

import (
	"reflect"
	"strings"
	"unsafe"
)

// Identity is core.Identity, which documents the fields.
type Identity = struct {
	Response, Header any
	Target, Path     string
	Serial           uint64
}

// ID is an [Identity] that can be compared. It keeps its maps alive, so no other request can be given their addresses.
type ID struct {
	response, header unsafe.Pointer
	target, path     string
	serial           uint64
}

// Set makes id that of a request.
func (id *ID) Set(i *Identity) {
	id.response, id.header = addressOf(i.Response), addressOf(i.Header)
	id.target, id.path, id.serial = i.Target, i.Path, i.Serial
}

// KeepPath copies the path to the end of buf, for a server that rewrites it in place.
func (id *ID) KeepPath(buf []byte) []byte {
	buf = append(buf, id.path...)
	id.path = unsafe.String(unsafe.SliceData(buf[len(buf)-len(id.path):]), len(id.path))
	return buf
}

// Known is false for the zero ID, whose request is like no other.
func (id *ID) Known() bool { return id.response != nil }

func addressOf(value any) unsafe.Pointer {
	if v := reflect.ValueOf(value); v.Kind() == reflect.Map || v.Kind() == reflect.Pointer {
		return v.UnsafePointer()
	}
	return nil
}

// continues reports whether id can be the request of outer, further on. Middleware may clone a request, or
// respell its target in place. One that a handler has made has no target, or another.
func (id *ID) continues(outer *ID) bool {
	return id.response == outer.response && id.serial == outer.serial &&
		(id.target == outer.target || id.header == outer.header && id.target != "")
}

// Surely reports whether a request that continues outer is certainly the same. One with another
// path may be a rewrite, or the first of a batch, unless it has only lost a prefix or differs by a final slash.
func (id *ID) Surely(outer *ID) bool {
	if id.header != outer.header {
		return id.path != "" && id.path == outer.path
	}
	return id.path != "" && strings.HasSuffix(outer.path, id.path) || strings.TrimSuffix(id.path, "/") == strings.TrimSuffix(outer.path, "/")
}
