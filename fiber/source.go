package fiberlimit

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"

	"github.com/weir-go/weir/headers"
)

// source lends out fasthttp's buffers, which are reused after the request.
type source struct{ c *fiber.Ctx }

func (s source) Borrowed() bool           { return true }
func (s source) Context() context.Context { return s.c.UserContext() }
func (s source) Method() string           { return s.c.Method() }
func (s source) Host() string             { return utils.UnsafeString(s.c.Request().Host()) }
func (s source) Path() string             { return s.c.Path() }
func (s source) RawQuery() string         { return utils.UnsafeString(s.c.Request().URI().QueryString()) }
func (s source) Route() string            { return s.c.Route().Path }

func (s source) Peer() netip.Addr {
	if tcp, ok := s.c.Context().RemoteAddr().(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr()
	}
	return netip.Addr{}
}

func (s source) HeaderLine(name string, i int) (line string, lines int) {
	header := &s.c.Request().Header
	if s.c.App().Config().DisableHeaderNormalizing {
		return s.headerLineInAnyCase(name, i)
	}
	values := header.PeekAll(name)
	if i < len(values) {
		line = utils.UnsafeString(values[i])
	}
	return line, len(values)
}

// headerLineInAnyCase finds a proxy's lower-case line, which PeekAll would miss.
func (s source) headerLineInAnyCase(name string, i int) (line string, lines int) {
	s.c.Request().Header.VisitAll(func(key, value []byte) {
		if strings.EqualFold(utils.UnsafeString(key), name) {
			if lines == i {
				line = string(value)
			}
			lines++
		}
	})
	return line, lines
}

func (s source) Value(key any) any {
	if value := s.c.Locals(key); value != nil {
		return value
	}
	return s.c.UserContext().Value(key)
}

type response struct{ c *fiber.Ctx }

func (r response) Get(name string) string {
	return utils.UnsafeString(r.c.Response().Header.Peek(name))
}

func (r response) Set(fields []headers.Field) {
	header := &r.c.Response().Header
	for _, f := range fields {
		if f.Value == "" {
			header.Del(f.Name)
		} else {
			header.SetCanonical(utils.UnsafeBytes(f.Name), utils.UnsafeBytes(f.Value))
		}
	}
}
