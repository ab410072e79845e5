// Package fasttest is what the tests of fiber v2 and v3 share. It is apart from
// suite and readers, so that echo v5's module needs no fasthttp.
package fasttest

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-go/weir/internal/test/readers"
	"github.com/weir-go/weir/internal/test/suite"
)

// Exchange returns the parts of an exchange that fiber leaves to fasthttp.
func Exchange(ctx *fasthttp.RequestCtx) suite.Exchange {
	return suite.Exchange{
		Stream: func(events <-chan string) {
			ctx.SetBodyStreamWriter(func(w *bufio.Writer) {
				for event := range events {
					fmt.Fprint(w, event)
					_ = w.Flush()
				}
			})
		},
		Hijack: func(serve func(net.Conn)) {
			ctx.HijackSetNoResponse(true)
			ctx.Hijack(serve)
		},
		TakeOver: func(keep func(net.Conn)) {
			ctx.HijackSetNoResponse(true)
			ctx.Hijack(keep)
		},
	}
}

// Reader is a reader on fasthttp's parser.
func Reader(name string, handler fasthttp.RequestHandler) readers.Reader {
	return readers.Reader{Name: name, Serve: func(raw string) {
		var ctx fasthttp.RequestCtx
		ctx.Init(new(fasthttp.Request), nil, nil)
		if ctx.Request.Read(bufio.NewReader(strings.NewReader(raw))) == nil {
			handler(&ctx)
		}
	}}
}

// Subrequest serves a copy of a request under another path, with the contexts that it holds.
func Subrequest(ctx *fasthttp.RequestCtx, serve fasthttp.RequestHandler, path string) (status int) {
	sub := new(fasthttp.RequestCtx)
	sub.Init(&ctx.Request, ctx.RemoteAddr(), nil)
	sub.Request.SetRequestURI(path)
	ctx.VisitUserValuesAll(func(key, value any) {
		if _, ok := value.(context.Context); ok {
			sub.SetUserValue(key, value)
		}
	})
	serve(sub)
	return sub.Response.StatusCode()
}
