package redisstore

import (
	"errors"
	"io"
	"net"
	"slices"

	"github.com/redis/go-redis/v9"
)

// hungUp reports whether the server had closed the connection.
func hungUp(err error) bool {
	if failure := new(net.OpError); errors.As(err, &failure) {
		return failure.Op != "dial" && !failure.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// refusals is the codes with which a server fails a script before it has written anything.
var refusals = []string{
	"OOM", "READONLY", "LOADING", "BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "NOAUTH", "NOPERM",
	"NOSCRIPT", "CLUSTERDOWN", "TRYAGAIN", "CROSSSLOT", "MOVED", "ASK",
}

func refused(err error) bool {
	return slices.ContainsFunc(refusals, func(code string) bool { return redis.HasErrorPrefix(err, code) })
}
