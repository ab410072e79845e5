package testkit

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Ports are taken from below the range that systems hand out by themselves. Otherwise any
// other test's socket could get one before its server listens, or while that is restarted.
const firstPort, lastPort = 20_000, 30_000

// FreeAddress returns a loopback address for a server. Until the test ends, no
// other test is given it, even in another process.
func FreeAddress(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(lastPort-firstPort))
		if err = claim(t, address); err == nil {
			return address
		}
	}
	t.Fatal(err)
	return ""
}

// claim holds an address's UDP port as a lock on its TCP port.
func claim(t testing.TB, address string) error {
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = lock.Close() })
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return l.Close()
}

// Build compiles a main package, and returns the program's path.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if out, err := exec.Command(Need(t, "go"), "build", "-ldflags=-s -w", "-o", program, pkg).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

// Start runs a server until the test ends, and waits for it to listen on address.
func Start(t testing.TB, address, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd, output := exec.Command(program, args...), new(Log)
	cmd.Stdout, cmd.Stderr = output, output
	NoError(t, cmd.Start())
	t.Cleanup(func() {
		if Stop(cmd); t.Failed() {
			t.Logf("%s said:\n%s", program, output)
		}
	})
	Eventually(t, 30*time.Second, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return cmd
}

// Stop kills a process, unless it has ended already.
func Stop(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
