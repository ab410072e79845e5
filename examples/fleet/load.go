package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/weir-go/weir/examples/internal/hello"
)

const clientsEach, requestsEach = 10, 25

type member struct {
	url              string
	admitted, denied atomic.Int64
}

func runFleet() error {
	fleet := make([]member, len(hello.Frameworks))
	for i := range fleet {
		stop, err := fleet[i].start(i)
		if err != nil {
			return err
		}
		defer stop()
	}

	var clients sync.WaitGroup
	failures := make([]error, clientsEach*len(fleet))
	for i := range failures {
		clients.Go(func() { failures[i] = fleet[i%len(fleet)].call() })
	}
	clients.Wait()

	var total int64
	for i, f := range hello.Frameworks {
		fmt.Printf("%-9s admitted %3d, denied %3d\n", f.Name, fleet[i].admitted.Load(), fleet[i].denied.Load())
		total += fleet[i].admitted.Load()
	}
	fmt.Printf("The fleet admitted %d of %d, under a limit of %v.\n", total, len(failures)*requestsEach, limit)
	return errors.Join(failures...)
}

func (m *member) start(number int) (stop func(), err error) {
	cmd := exec.Command(os.Args[0], append([]string{"-instance", strconv.Itoa(number)}, os.Args[1:]...)...)
	cmd.Stderr = os.Stderr
	lifeline, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	_, err = fmt.Fscan(out, &m.url)
	return func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	}, err
}

func (m *member) call() error {
	for range requestsEach {
		resp, err := http.Get(m.url)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		if resp.StatusCode == http.StatusOK {
			m.admitted.Add(1)
		} else {
			m.denied.Add(1)
		}
	}
	return nil
}
