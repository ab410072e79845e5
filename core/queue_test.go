package core_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
)

// onServer returns a POST of ten bytes as server would give it to a handler.
func onServer(ctx context.Context, server *http.Server, body io.Reader) *http.Request {
	r := testkit.Post(ann, "/", "0123456789", "Content-Length: 10")
	r.Body = io.NopCloser(body)
	return r.WithContext(context.WithValue(ctx, http.ServerContextKey, server))
}

// pause is a part of a body that runs a function, and yields nothing.
type pause func()

func (p pause) Read([]byte) (int, error) {
	p()
	return 0, io.EOF
}

func TestAWaitTakesHalfOfTheWriteTimeoutAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := perIP(core.LeakyBucket(1, time.Second, 100))
		served := testkit.CountParallel(100, func(int) bool {
			return testkit.Admits(g, 1, onServer(t.Context(), &http.Server{WriteTimeout: 10 * time.Second}, http.NoBody)) == 1
		})
		testkit.Equal(t, "served", served, 6)
	})
}

func TestReadingABodyCountsTowardsTheWait(t *testing.T) {
	for _, c := range []struct {
		upload, want time.Duration
		leaves       bool
	}{{3 * time.Second, 5 * time.Second, false}, {8 * time.Second, 8 * time.Second, false}, {8 * time.Second, 8 * time.Second, true}} {
		synctest.Test(t, func(t *testing.T) {
			g, start := perIP(core.LeakyBucket(1, 5*time.Second, 1)), time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			testkit.Send(g, testkit.Get(ann))
			body := io.MultiReader(strings.NewReader("0123456789"), pause(func() {
				if time.Sleep(c.upload); c.leaves {
					cancel()
				}
			}))
			testkit.Equal(t, "served", testkit.Admits(g, 1, onServer(ctx, new(http.Server), body)) == 1, !c.leaves)
			testkit.Equal(t, "the fake time that passed", time.Since(start), c.want)
		})
	}
}

func TestAHandlerLearnsThatAQueuedBodyWasCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := perIP(core.LeakyBucket(1, time.Second, 1))
		testkit.Send(g, testkit.Get(ann))
		var err error
		body := iotest.TimeoutReader(strings.NewReader("01234")) // it fails once, and then ends cleanly
		testkit.Serve(g, onServer(t.Context(), new(http.Server), body), func(_ http.ResponseWriter, r *http.Request) { _, err = io.ReadAll(r.Body) })
		testkit.Equal(t, "the handler met the error", errors.Is(err, iotest.ErrTimeout), true)
	})
}
