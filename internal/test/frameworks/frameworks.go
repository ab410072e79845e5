// Package frameworks serves the cross-framework suite's applications on each
// framework of the root module.
package frameworks

import "github.com/weir-go/weir/internal/test/suite"

// fiberLacks has the cache, which would add a module to go.mod. It is tested in e2e.
var fiberLacks = []suite.Middleware{suite.Cache}

// All is the four frameworks.
var All = []suite.Framework{
	{Name: "nethttp", Start: startNetHTTP, Lacks: []suite.Middleware{suite.Catch, suite.Gzip, suite.Cache}},
	{Name: "gin", Start: startGin, Lacks: []suite.Middleware{suite.Gzip, suite.Timeout, suite.Cache}},
	{Name: "echo", Start: startEcho, Lacks: []suite.Middleware{suite.Cache}, TimeoutRaces: true},
	{Name: "fiber", Start: startFiber, Fasthttp: true, Lacks: fiberLacks},
}
