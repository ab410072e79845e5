// Package pgtest starts real PostgreSQL servers and poolers on loopback, for tests
// and benchmarks. It imports no driver.
package pgtest

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/testkit"
)

// Program is the server. Its folder also has initdb and pg_isready.
const Program = "postgres"

// Server has the database "postgres", whose owner needs no password.
type Server struct {
	Addr string

	dir  string
	args []string
	cmd  *exec.Cmd
}

// Start is [Launch] for a test, which is skipped if PostgreSQL is not installed.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	testkit.Need(t, Program)
	s, err := Launch(testkit.FreeAddress(t), settings...)
	testkit.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// Launch runs a new server, with settings such as "fsync=off", until it is closed.
func Launch(addr string, settings ...string) (_ *Server, err error) {
	archive, err := emptyData()
	if err != nil {
		return nil, err
	}
	dir, err := newDir()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	s := &Server{Addr: addr, dir: dir, args: []string{"-D", "data", "-h", host, "-p", port, "-k", ""}}
	for _, setting := range settings {
		s.args = append(s.args, "-c", setting)
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	unpack := commandIn(dir, "tar", "-xf", "-")
	unpack.Stdin = bytes.NewReader(archive)
	if out, err := unpack.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("tar: %w\n%s", err, out)
	}
	return s, s.Restart()
}

// emptyData is an archive of a new server's folder "data". Unpacking it is much quicker than initdb.
var emptyData = sync.OnceValues(func() ([]byte, error) {
	dir, err := newDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if out, err := commandIn(dir, "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return commandIn(dir, "tar", "-cf", "-", "data").Output()
})

// newDir makes a temporary folder that a server can write to.
func newDir() (string, error) {
	dir, err := os.MkdirTemp("", "weir-postgres")
	if err != nil || os.Geteuid() != 0 {
		return dir, err
	}
	return dir, os.Chown(dir, nobody, nobody)
}

// nobody is the user and group that a server runs as, in place of root, which it refuses.
const nobody = 65534

func unprivileged(command ...string) []string {
	if os.Geteuid() != 0 {
		return command
	}
	return append([]string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}, command...)
}

func commandIn(dir, program string, args ...string) *exec.Cmd {
	words := append(unprivileged(program), args...)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = dir
	return cmd
}

// URL is the connection string of a server or pooler. More parameters can follow it, after "&".
func URL(addr string) string { return "postgres://postgres@" + addr + "/postgres?sslmode=disable" }

// Restart starts the process on the same port and data, and waits until it takes queries.
func (s *Server) Restart() error {
	output := new(testkit.Log)
	s.cmd = commandIn(s.dir, Program, s.args...)
	s.cmd.Stdout, s.cmd.Stderr = output, output
	if err := s.cmd.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if exec.Command("pg_isready", "-d", URL(s.Addr)).Run() == nil {
			return nil
		}
	}
	return fmt.Errorf("PostgreSQL did not start:\n%s", output)
}

// Demote restarts the server as a standby, which follows nobody.
func (s *Server) Demote() error {
	s.Crash()
	if err := os.WriteFile(filepath.Join(s.dir, "data", "standby.signal"), nil, 0o644); err != nil {
		return err
	}
	return s.Restart()
}

// Crash ends the server without a checkpoint, so that it must recover from its log.
func (s *Server) Crash() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Signal(syscall.SIGQUIT)
		_ = s.cmd.Wait()
	}
}

// Close ends the server, and deletes its data.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}
