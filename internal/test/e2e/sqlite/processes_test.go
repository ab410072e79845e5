//go:build unix

package sqlite

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/sqlitestore"
	fiberlimit "github.com/weir-go/weir/fiber"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

const callers = 8

var roles = map[string]func(*sqlitestore.Store){"flood": flood, "prefork": prefork, "prefork in memory": prefork, "full disk": fullDisk}

// TestMain lets the tests start this binary as a program with a role.
func TestMain(m *testing.M) {
	role := roles[os.Getenv("WEIR_ROLE")]
	if role == nil {
		os.Exit(m.Run())
	}
	db, err := sql.Open(os.Getenv("WEIR_DRIVER"), os.Getenv("WEIR_PATH"))
	must(err)
	must(sqlitestore.Migrate(context.Background(), db))
	store := sqlitestore.New(db, sqlitestore.WithTimeout(5*time.Second))
	role(store)
	must(store.Close(context.Background()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func limitOfRole() core.Limit {
	limit, err := core.ParseLimit(os.Getenv("WEIR_LIMIT"))
	must(err)
	return limit
}

// flood writes a line for each request that is admitted, until one is denied.
func flood(store *sqlitestore.Store) {
	l := limiterOn(store, limitOfRole())
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for {
				d, err := l.Allow(context.Background(), "k")
				must(err)
				if !d.Allowed {
					return
				}
				fmt.Println("admitted")
			}
		})
	}
	all.Wait()
}

func (f file) command(role string, limit core.Limit, env ...string) (*exec.Cmd, *testkit.Log) {
	cmd, stderr := exec.Command(os.Args[0]), new(testkit.Log)
	cmd.Env = append(append(os.Environ(), env...), "WEIR_ROLE="+role, "WEIR_DRIVER="+f.driver, "WEIR_PATH="+f.path, "WEIR_LIMIT="+limit.String())
	cmd.Stderr, cmd.SysProcAttr = stderr, &syscall.SysProcAttr{Setpgid: true}
	f.Cleanup(func() {
		if cmd.Process != nil && cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // its own group, which has prefork's children
			_ = cmd.Wait()
		}
		if f.Failed() {
			f.Log(stderr.String())
		}
	})
	return cmd, stderr
}

// floodFrom runs four processes, and kills each once they have been admitted killAt times together.
func (f file) floodFrom(limit core.Limit, killAt int64) int {
	var admitted atomic.Int64
	testkit.CountParallel(4, func(int) bool {
		cmd, _ := f.command("flood", limit)
		out, err := cmd.StdoutPipe()
		testkit.NoError(f, err)
		testkit.NoError(f, cmd.Start())
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if admitted.Add(1) >= killAt {
				_ = cmd.Process.Kill()
			}
		}
		if err := cmd.Wait(); admitted.Load() < killAt {
			testkit.NoError(f, err)
		}
		return true
	})
	return int(admitted.Load())
}

func TestFourProcessesAdmitExactlyTheLimit(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		testkit.Equal(f, "admitted", f.floodFrom(core.Monthly(3000, 1, nil), 1e9), 3000)
	})
}

func TestKillLosesNothingThatWasAnswered(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		answered := f.floodFrom(monthly, 2000)
		testkit.Equal(f, "the file", query[string](f, f.migrated(nil), "PRAGMA integrity_check"), "ok")
		if used := f.used(); used < answered || used > answered+4*callers {
			f.Errorf("%d requests were answered, and %d are counted", answered, used)
		}
	})
}

func prefork(store *sqlitestore.Store) {
	opts := []core.Option{core.WithStore(store), core.WithName("api")}
	if os.Getenv("WEIR_ROLE") == "prefork in memory" {
		opts = nil
	}
	app := fiber.New(fiber.Config{Prefork: true, DisableStartupMessage: true})
	app.Get("/", fiberlimit.Limit(limitOfRole(), keyfunc.Global(), opts...), func(*fiber.Ctx) error { return nil })
	app.Get("/pid", func(c *fiber.Ctx) error { return c.SendString(fmt.Sprint(os.Getpid())) })
	must(app.Listen(os.Getenv("WEIR_ADDRESS")))
}

func TestFibersPreforkAdmitsExactlyTheLimit(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		address := testkit.FreeAddress(f)
		cmd, _ := f.command("prefork", core.SlidingLog(10, time.Hour), "WEIR_ADDRESS="+address, "GOMAXPROCS=4")
		testkit.NoError(f, cmd.Start())
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		get := func(path string) (status int, body string) {
			resp, err := client.Get("http://" + address + path)
			if err != nil {
				return 0, ""
			}
			defer resp.Body.Close()
			text, _ := io.ReadAll(resp.Body)
			return resp.StatusCode, string(text)
		}
		pids := map[string]bool{"": true}
		testkit.Eventually(f, soon, "four processes to answer", func() bool {
			_, pid := get("/pid")
			pids[pid] = true
			return len(pids) == 1+4
		})
		testkit.Equal(f, "admitted", testkit.CountParallel(80, func(int) bool {
			status, _ := get("/")
			return status == http.StatusOK
		}), 10)
	})
}

func TestFibersPreforkRefusesAGuardInMemory(t *testing.T) {
	testkit.Slow(t)
	f := file{t, modernc, ""}.another(t)
	cmd, stderr := f.command("prefork in memory", core.SlidingLog(10, time.Hour), "WEIR_ADDRESS="+testkit.FreeAddress(t))
	testkit.NoError(t, cmd.Start())
	testkit.Eventually(t, soon, "the panic", func() bool { return strings.Contains(stderr.String(), "core.WithMemoryStore") })
	testkit.Contains(t, stderr.String(), "prefork")
}

// fullDisk lets no file grow, and then lifts that. It writes how many requests it has admitted.
func fullDisk(store *sqlitestore.Store) {
	signal.Ignore(syscall.SIGXFSZ)
	var roomy syscall.Rlimit
	must(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	l, admitted := limiterOn(store, limitOfRole()), 0
	admitUntil := func(degraded bool) {
		for {
			d, err := l.Allow(context.Background(), "k")
			must(err)
			admitted++
			if d.Degraded == degraded {
				return
			}
			time.Sleep(time.Millisecond)
		}
	}
	admitUntil(false)
	must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 64 << 10, Max: roomy.Max}))
	for range 5 {
		admitUntil(true)
	}
	must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
	admitUntil(false)
	fmt.Print(admitted)
}

func TestFullDiskIsAnOutageThatLosesNothing(t *testing.T) {
	testkit.Slow(t)
	eachDriver(t, func(f file) {
		cmd, stderr := f.command("full disk", monthly)
		admitted, err := cmd.Output()
		testkit.NoError(f, err)
		testkit.Contains(f, stderr.String(), "free some space on its disk")
		testkit.Equal(f, "used", fmt.Sprint(f.used()), string(admitted))
	})
}
