package keyfunc

import (
	"net/http"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/problems"
)

// SkipRanges is a Skip function that picks clients in any of ranges, which are
// written as for [TrustProxies]. The [IP] key ip finds the client's address;
// a request that shows only a proxy's is never picked.
func SkipRanges(ip core.Key, ranges ...string) func(core.Request) bool {
	var faults problems.List
	d := unwrap(ip)
	if d == nil || d.Address == nil {
		faults.Addf("the key must come from keyfunc.IP")
	}
	exempt := parseRanges(&faults, "the list", ranges)
	faults.Check("keyfunc.SkipRanges")
	return func(r core.Request) bool { return exempt.Contain(d.Address(r.Source())) }
}

// SkipPreflight is a Skip function that picks CORS preflight requests. Any
// client can send one, so the route must not do its work for OPTIONS.
func SkipPreflight(r core.Request) bool {
	return r.Source().Method() == http.MethodOptions &&
		r.Header("Origin") != "" && r.Header("Access-Control-Request-Method") != ""
}
