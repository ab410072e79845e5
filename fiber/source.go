package fiberlimit

import (
	"context"
	"net/netip"
	"net/url"

	"github.com/gofiber/fiber/v2"

	"github.com/weir-go/weir/internal/fast"
)

// source lends out fasthttp's buffers, which are reused after the request.
type source struct{ c *fiber.Ctx }

func (s source) Borrowed() bool                     { return true }
func (s source) Context() context.Context           { return s.c.UserContext() }
func (s source) Method() string                     { return s.c.Method() }
func (s source) Host() string                       { return fast.Borrow(s.c.Request().Host()) }
func (s source) Path() string                       { return fast.Path(s.c.Context()) }
func (s source) RawQuery() string                   { return fast.Borrow(s.c.Request().URI().QueryString()) }
func (s source) Route() string                      { return s.c.Route().Path }
func (s source) Peer() netip.Addr                   { return fast.Peer(s.c.Context()) }
func (s source) PeekBody(limit int) ([]byte, error) { return fast.PeekBody(s.c.Context(), limit) }
func (s source) ParsedForm() url.Values             { return fast.ParsedForm(s.c.Context()) }

func (s source) HeaderLine(name string, i int) (line string, lines int) {
	return fast.HeaderLine(&s.c.Request().Header, name, i, s.c.App().Server().DisableHeaderNamesNormalizing)
}

func (s source) Value(key any) any {
	if value := s.c.Locals(key); value != nil {
		return value
	}
	return s.c.UserContext().Value(key)
}
