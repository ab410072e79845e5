package main

import (
	"os/exec"
	"testing"

	"github.com/weir-go/weir/internal/test/redistest"
	"github.com/weir-go/weir/internal/test/testkit"
)

func TestFourProcessesAdmitExactlyTheLimit(t *testing.T) {
	server, fleet := redistest.Start(t, redistest.Redis), testkit.Build(t, ".")
	for _, limit := range []string{"300/day burst 300", "300/day sliding-log", "300/92d sliding-counter"} {
		out, err := exec.Command(fleet, "-redis", server.Addr, "-limit", limit, "-timeout", "30s").CombinedOutput()
		testkit.Contains(t, string(out), "The fleet admitted 300 of 1000")
		testkit.NoError(t, err)
	}
}
