package main

import (
	"fmt"
	"io"
	"net/http"
)

var clients = []struct {
	address  string
	requests int
}{{"203.0.113.7", 5}, {"203.0.113.8", 2}, {"2001:db8::1", 4}}

func showTraffic(out io.Writer, servers []server) error {
	fmt.Fprintf(out, "Four servers, each limited to %v per address.\n", limit)
	for _, s := range servers {
		fmt.Fprintf(out, "\n%s\n", s.name)
		var last string
		for _, c := range clients {
			fmt.Fprintf(out, "  %-12s", c.address)
			for range c.requests {
				status, text, err := call(s.url(), c.address)
				if err != nil {
					return err
				}
				fmt.Fprint(out, " ", status)
				last = text
			}
			fmt.Fprintln(out)
		}
		fmt.Fprint(out, last)
	}
	return nil
}

// call returns the response's status, and the response as text.
func call(url, address string) (status int, text string, err error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("X-Forwarded-For", address)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)

	text = fmt.Sprintf("  | %s %s\n", resp.Proto, resp.Status)
	for _, name := range []string{"Retry-After", "RateLimit", "RateLimit-Policy", "Cache-Control", "Content-Type"} {
		text += fmt.Sprintf("  | %s: %s\n", name, resp.Header.Get(name))
	}
	return resp.StatusCode, text + fmt.Sprintf("  | %s\n", body), err
}
