package books

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/weir-go/weir/internal/test/testkit"
)

// TestMain makes the test binary an instance, if it is run as "serve ADDRESS CONFIG".
func TestMain(m *testing.M) {
	logging.Disable()
	if len(os.Args) != 4 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if err := serve(os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// serve ends as the docs tell a program to.
func serve(addr, configText string) error {
	runtime.GOMAXPROCS(1) // so that spinning leaves other tests a core
	var c config
	if err := json.Unmarshal([]byte(configText), &c); err != nil {
		return err
	}
	store, client, err := c.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: addr, Handler: c.instanceOn(store).handler(), ReadHeaderTimeout: soon}
	go func() { _ = server.ListenAndServe() }()
	<-running.Done()

	draining, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(draining) // streams outlast it
	closing, cancel := context.WithTimeout(context.Background(), soon)
	defer cancel()
	return store.Close(closing)
}

// process is an instance that can be sent signals.
type process struct {
	t    *testing.T
	addr string
	cmd  *exec.Cmd
}

func (s *site) newProcess() *process {
	program, err := os.Executable()
	testkit.NoError(s.t, err)
	configText, err := json.Marshal(s.config)
	testkit.NoError(s.t, err)
	addr := testkit.FreeAddress(s.t)
	return &process{s.t, addr, testkit.Start(s.t, addr, program, "serve", addr, string(configText))}
}

// get returns once the response has begun, which must be a 200. Any goroutine may call it.
func (p *process) get(ctx context.Context, path, key string, cost int) *http.Response {
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://", p.addr, path, "?cost=", cost), nil)
	r.Header.Set("X-API-Key", key)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	if err != nil {
		p.t.Error(err)
		return &http.Response{Body: http.NoBody}
	}
	testkit.Equal(p.t, "the status", response.StatusCode, http.StatusOK)
	return response
}

func (p *process) work(key string, cost int) {
	_ = p.get(p.t.Context(), "/work", key, cost).Body.Close()
}

// begin leaves a response open until end is called, or the test ends.
func (p *process) begin(path, key string, cost int) (end func()) {
	response := p.get(p.t.Context(), path, key, cost) //nolint:bodyclose // end closes it
	return func() { _ = response.Body.Close() }
}

func (p *process) fallbacks() (n int) {
	response := p.get(p.t.Context(), "/fallbacks", "", 0)
	defer response.Body.Close()
	_, err := fmt.Fscan(response.Body, &n)
	testkit.NoError(p.t, err)
	return n
}

func (p *process) signal(s syscall.Signal) { testkit.NoError(p.t, p.cmd.Process.Signal(s)) }
