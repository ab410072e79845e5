package frameworks

import (
	"bufio"
	"context"
	"fmt"
	"net"

	"github.com/gofiber/fiber/v2"

	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/internal/suite"
)

func startFiber(l net.Listener, app suite.App) (stop func()) {
	return startFiberWith(fiber.Config{}, l, app)
}

func startFiberWith(config fiber.Config, l net.Listener, app suite.App) (stop func()) {
	config.DisableStartupMessage = true
	router := fiber.New(config)
	router.Use(func(c *fiber.Ctx) error {
		_ = onFiber(c, app.Before)
		return c.Next()
	})
	for _, g := range app.Use {
		router.Use(fiberlimit.Middleware(g))
	}
	for _, route := range app.Routes {
		var chain []fiber.Handler
		for _, g := range route.Guards {
			chain = append(chain, fiberlimit.Middleware(g))
		}
		router.Add(route.Method, route.Path, append(chain, func(c *fiber.Ctx) error { return onFiber(c, route.Handle) })...)
	}
	go func() { _ = router.Listener(l) }()
	return func() { _ = l.Close() }
}

func onFiber(c *fiber.Ctx, handle func(suite.Exchange)) (err error) {
	handle(suite.Exchange{
		Context:   c.UserContext(),
		SetHeader: c.Set,
		Store:     func(key, value string) { c.Locals(key, value) },
		Body:      func() string { return string(c.Body()) },
		Send:      func(status int, body string) { err = c.Status(status).SendString(body) },
		Fail:      func(status int) { err = fiber.NewError(status) },
		FormValue: func(name string) string { return c.FormValue(name) },
		Succeeded: func() {
			c.SetUserContext(context.Background()) // as careless middleware does
			fiberlimit.Succeeded(c)
		},
		Stream: func(events <-chan string) {
			c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
				for event := range events {
					fmt.Fprint(w, event)
					_ = w.Flush()
				}
			})
		},
		Hijack: func(serve func(net.Conn)) {
			c.Context().HijackSetNoResponse(true)
			c.Context().Hijack(serve)
		},
	})
	return err
}
