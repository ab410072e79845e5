package redisstore_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

// logNames fails the test unless the server at addr is an outage whose log names a cause.
func logNames(t *testing.T, addr, cause string) {
	t.Helper()
	log := new(testkit.Log)
	client := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: addr}))
	l := core.NewLimiter(core.SlidingLog(3, time.Hour), core.WithStore(redisstore.New(client, patient)), freshName(), core.WithLogger(log.Logger()))
	testkit.Eventually(t, 30*time.Second, "the log to say "+cause, func() bool {
		testkit.Equal(t, "decided locally", allow(t, l, "k").Degraded, true)
		return strings.Contains(log.String(), cause)
	})
}

// twemproxy closes the connection on a command that it does not know.
func TestProxyWithoutHelloIsNamedInTheLog(t *testing.T) {
	t.Parallel()
	proxy := redistest.Start(t, redistest.Redis).Proxy(0)
	proxy.HangUpOn("hello")
	logNames(t, proxy.Addr, "HELLO")
}

func TestLuaWithoutStructIsNamedInTheLog(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	defer l.Close()
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go serveWithoutStruct(conn)
		}
	}()
	logNames(t, l.Addr().String(), "lacks the struct library")
}

// serveWithoutStruct fails every script as miniredis 2.41 does.
func serveWithoutStruct(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		reply := "-ERR unknown command"
		switch command, err := readCommand(in); {
		case err != nil:
			return
		case command == "evalsha":
			reply = "-NOSCRIPT No matching script. Please use EVAL."
		case command == "eval":
			reply = "-ERR Error compiling script (new function): :16: Script attempted to access nonexistent global variable 'struct' stack traceback:"
		}
		_, _ = io.WriteString(conn, reply+"\r\n")
	}
}

// readCommand returns a command's name, and skips its arguments.
func readCommand(in *bufio.Reader) (name string, err error) {
	var words, size int
	_, err = fmt.Fscanf(in, "*%d\r\n$%d\r\n%s\r\n", &words, &size, &name)
	for ; err == nil && words > 1; words-- {
		if _, err = fmt.Fscanf(in, "$%d\r\n", &size); err == nil {
			_, err = in.Discard(size + len("\r\n"))
		}
	}
	return name, err
}
