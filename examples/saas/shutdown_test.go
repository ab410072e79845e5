package main

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/redisstore"
	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/nethttp"
)

func TestShutdownBillsAStreamThatOutlastsIt(t *testing.T) {
	redis, addr := redistest.Start(t, redistest.Redis), testkit.FreeAddress(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error)
	go func() { ended <- run(ctx, addr, redis.Addr, "password", time.Millisecond) }()

	var stream *http.Response
	testkit.Eventually(t, 30*time.Second, "the stream to start", func() bool {
		form := url.Values{"prompt": {strings.Repeat("word ", 600)}}.Encode()
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+addr+"/api/complete", strings.NewReader(form))
		testkit.NoError(t, err)
		r.Header = http.Header{"X-Api-Key": {"pro-key"}, "Content-Type": {"application/x-www-form-urlencoded"}}
		stream, err = http.DefaultClient.Do(r)
		return err == nil
	})
	defer stream.Body.Close()
	words := bufio.NewScanner(stream.Body)
	for received := 0; received < 8 && words.Scan(); {
		received += strings.Count(words.Text(), "word")
	}
	stop()
	testkit.NoError(t, <-ended)

	store := redisstore.New(redis.Client(), redisstore.WithTimeout(time.Minute))
	standings, err := newLimits(core.WithStore(store)).completions.Peek(nethttp.Request(testkit.Get("127.0.0.1", "X-API-Key: pro-key")))
	testkit.NoError(t, err)
	tokens := standings[len(standings)-1].Decision
	if used := tokens.Limit - tokens.Remaining; used < 60 {
		t.Errorf("%d tokens were billed for eight words, where the estimate is 20", used)
	}
}
