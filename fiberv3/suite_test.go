package fiberlimit_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/core"
	fiberlimit "github.com/weir-go/weir/fiberv3"
	"github.com/weir-go/weir/internal/readers"
	"github.com/weir-go/weir/internal/suite"
)

func TestBehavesAsEveryFramework(t *testing.T) {
	for name, config := range map[string]fiber.Config{
		"defaults":        {},
		"headers as sent": {DisableHeaderNormalizing: true},
		"streamed bodies": {StreamRequestBody: true, DisablePreParseMultipartForm: true},
	} {
		start := func(l net.Listener, app suite.App) func() { return startFiber(config, l, app) }
		t.Run(name, func(t *testing.T) { suite.Run(t, suite.Framework{Name: name, Start: start}) })
	}
}

func TestNoReaderSeesAnAccountThatWasNotCharged(t *testing.T) { readers.Run(t, fiberReaders) }

func startFiber(config fiber.Config, l net.Listener, app suite.App) (stop func()) {
	router := fiber.New(config)
	router.Use(func(c fiber.Ctx) error {
		_ = onFiber(c, app.Before)
		return c.Next()
	})
	for _, g := range app.Use {
		router.Use(fiberlimit.Middleware(g))
	}
	for _, route := range app.Routes {
		var chain []any
		for _, g := range route.Guards {
			chain = append(chain, fiberlimit.Middleware(g))
		}
		chain = append(chain, func(c fiber.Ctx) error { return onFiber(c, route.Handle) })
		router.Add([]string{route.Method}, route.Path, chain[0], chain[1:]...)
	}
	go func() { _ = router.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) }()
	return func() { _ = l.Close() }
}

func onFiber(c fiber.Ctx, handle func(suite.Exchange)) (err error) {
	handle(suite.Exchange{
		Context:   c.Context(),
		SetHeader: c.Set,
		Store:     func(key, value string) { c.Locals(key, value) },
		Body:      func() string { return string(c.Body()) },
		Send:      func(status int, body string) { err = c.Status(status).SendString(body) },
		Fail:      func(status int) { err = fiber.NewError(status) },
		FormValue: func(name string) string { return c.FormValue(name) },
		Succeeded: func() {
			c.SetContext(context.Background()) // as careless middleware does
			fiberlimit.Succeeded(c)
		},
		Stream: func(events <-chan string) {
			c.RequestCtx().SetBodyStreamWriter(func(w *bufio.Writer) {
				for event := range events {
					fmt.Fprint(w, event)
					_ = w.Flush()
				}
			})
		},
		Hijack: func(serve func(net.Conn)) {
			c.RequestCtx().HijackSetNoResponse(true)
			c.RequestCtx().Hijack(serve)
		},
	})
	return err
}

func fiberReaders(guard *core.Guard, shape readers.Shape, saw func(string)) (all []readers.Reader) {
	for name, read := range map[string]func(fiber.Ctx) string{
		"Body":      func(c fiber.Ctx) string { return shape.Bound(c.Bind().Body) },
		"Query":     func(c fiber.Ctx) string { return shape.Bound(c.Bind().Query) },
		"All":       func(c fiber.Ctx) string { return shape.Bound(c.Bind().All) },
		"FormValue": func(c fiber.Ctx) string { return c.FormValue(shape.Field) },
	} {
		router := fiber.New()
		router.All("/", fiberlimit.Middleware(guard), func(c fiber.Ctx) error { saw(read(c)); return nil })
		all = append(all, overFastHTTP("fiber "+name, router.Handler()))
	}
	return all
}

func overFastHTTP(name string, handler fasthttp.RequestHandler) readers.Reader {
	return readers.Reader{Name: name, Serve: func(raw string) {
		var ctx fasthttp.RequestCtx
		ctx.Init(new(fasthttp.Request), nil, nil)
		if ctx.Request.Read(bufio.NewReader(strings.NewReader(raw))) == nil {
			handler(&ctx)
		}
	}}
}
