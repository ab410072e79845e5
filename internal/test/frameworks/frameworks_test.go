package frameworks

import (
	"net"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/weir-go/weir/internal/test/suite"
)

func TestEveryFrameworkBehavesAlike(t *testing.T) {
	for _, f := range All {
		t.Run(f.Name, func(t *testing.T) { suite.Run(t, f) })
	}
}

func TestFiberWithOtherSettings(t *testing.T) {
	for name, config := range map[string]fiber.Config{
		"headers as sent": {DisableHeaderNormalizing: true},
		"streamed bodies": {StreamRequestBody: true, DisablePreParseMultipartForm: true},
	} {
		start := func(l net.Listener, app suite.App) func() { return startFiberWith(config, l, app) }
		t.Run(name, func(t *testing.T) {
			suite.Run(t, suite.Framework{Name: name, Start: start, Fasthttp: true, Lacks: fiberLacks})
		})
	}
}
