package keys

import (
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/weir-go/weir/internal/request"
)

// routed is a Source that can tell a route that it cannot know from a path that matches none.
type routed interface {
	// RouteError says how to mount the guard, if Route does not give the route that will answer.
	RouteError() error
}

// requestURI is a Source whose Path middleware may have shortened.
type requestURI interface{ RequestURI() string }

// maxPrefixes bounds the allowances that a client gains at one pattern, where the
// application strips a prefix that the client can choose.
const maxPrefixes = 16

// Routes reads the route of a request: its pattern, under any prefix that was stripped from its path.
type Routes struct {
	mu sync.Mutex
	// prefixed holds each route by its pattern, and then by its prefix.
	prefixed map[string]map[string]string
}

// Read returns "" for a path that matches nothing.
func (r *Routes) Read(src request.Source) (string, error) {
	if router, ok := src.(routed); ok {
		if err := router.RouteError(); err != nil {
			return "", err
		}
	}
	pattern := src.Route()
	start := strings.IndexByte(pattern, '/') // a ServeMux's may begin with a method and a host
	if start < 0 {
		return pattern, nil
	}
	prefix := strippedPrefix(src)
	if prefix == "" || strings.HasPrefix(pattern[start:], prefix+"/") { // the pattern matched before the stripping
		return pattern, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	routes := r.prefixed[pattern]
	if routes == nil {
		routes = map[string]string{}
		if r.prefixed == nil {
			r.prefixed = map[string]map[string]string{}
		}
		r.prefixed[pattern] = routes
	}
	if routes[prefix] == "" {
		if len(routes) == maxPrefixes {
			return pattern, nil
		}
		routes[strings.Clone(prefix)] = pattern[:start] + prefix + pattern[start:]
	}
	return routes[prefix], nil
}

// strippedPrefix returns what the path that was sent has before the present one. It
// decodes and cleans both, so that another spelling is not another prefix.
func strippedPrefix(src request.Source) string {
	original, ok := src.(requestURI)
	if !ok {
		return ""
	}
	sent, _, _ := strings.Cut(original.RequestURI(), "?")
	if sent == "" || sent == src.Path() {
		return ""
	}
	parsed, err := url.ParseRequestURI(sent)
	if err != nil {
		return ""
	}
	clean := func(p string) string { return strings.TrimSuffix(path.Clean("/"+p), "/") }
	prefix, stripped := strings.CutSuffix(clean(parsed.Path), clean(src.Path()))
	if !stripped || len(prefix) > maxValue {
		return ""
	}
	return prefix
}
