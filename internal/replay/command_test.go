package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir/internal/test/conformance"
	"github.com/weir-go/weir/internal/test/testkit"
)

// replayed returns the output or the error, with runs of spaces as " | ".
func replayed(stdin string, args ...string) string {
	var out strings.Builder
	c, err := parseArgs(args, &out)
	if err == nil {
		if err = run(c, strings.NewReader(stdin), &out, io.Discard); err != nil {
			return "error: " + err.Error()
		}
	}
	return regexp.MustCompile(`  +`).ReplaceAllString(out.String(), " | ")
}

func file(t *testing.T, name, text string) string {
	data := bytes.NewBufferString(text)
	if strings.HasSuffix(name, ".gz") {
		data = new(bytes.Buffer)
		w := gzip.NewWriter(data)
		fmt.Fprint(w, text)
		testkit.NoError(t, w.Close())
	}
	path := filepath.Join(t.TempDir(), name)
	testkit.NoError(t, os.WriteFile(path, data.Bytes(), 0o600))
	return path
}

type visit struct {
	client string
	at     time.Time
}

func (v visit) common() string {
	return fmt.Sprintf(`%s - - [%s] "GET / HTTP/1.1" 200 12`, v.client, v.at.Format(layouts[0]))
}

func logOf(visits []visit, line func(visit) string) string {
	var text strings.Builder
	for _, v := range visits {
		text.WriteString(line(v) + "\n")
	}
	return text.String()
}

// checkFormats expects every way of writing the visits to give the same figures.
func checkFormats(t *testing.T, visits []visit, limits []string, want ...string) {
	common, half := logOf(visits, visit.common), len(visits)/2
	shuffled := slices.Clone(visits)
	for chunk := range slices.Chunk(shuffled, 50) {
		rand.New(rand.NewPCG(1, 7)).Shuffle(len(chunk), func(i, j int) { chunk[i], chunk[j] = chunk[j], chunk[i] })
	}
	written := func(line func(visit) string) []string { return []string{file(t, "access.log", logOf(visits, line))} }
	for name, args := range map[string][]string{
		"standard input":       nil,
		"gzip":                 {file(t, "access.log.gz", common)},
		"CRLF and blank lines": {file(t, "access.log", "\uFEFF"+strings.ReplaceAll(common, "\n", "\r\n\r\n"))},
		"out of order":         {file(t, "access.log", strings.TrimSpace(logOf(shuffled, visit.common)))},
		"rotated":              {file(t, "new", ""), file(t, "access.log", logOf(visits[half:], visit.common)), file(t, "old.gz", logOf(visits[:half], visit.common))},
		"combined":             written(func(v visit) string { return strings.Replace(v.common(), "- -", "- a [b]", 1) + ` "-" "Bot [1] \"x\""` }),
		"virtual hosts":        written(func(v visit) string { return "example.com:443 " + v.common() }),
		"a bare virtual host":  written(func(v visit) string { return "example.com " + v.common() }),
		"docker compose":       written(func(v visit) string { return "web-1  | " + v.common() }),
		"syslog":               written(func(v visit) string { return "Jul 01 04:00:01 web nginx[12]: " + v.common() }),
		"an ident":             written(func(v visit) string { return strings.Replace(v.common(), "- -", "ann -", 1) }),
		"a user who poses":     written(func(v visit) string { return strings.Replace(v.common(), "- -", "- 192.0.2.1 - -", 1) }),
		"host names":           written(func(v visit) string { return visit{"Host-" + v.client + ".example.com", v.at}.common() }),
		"Caddy": written(func(v visit) string {
			return fmt.Sprintf(`{"level":"info","ts":%d.0,"request":{"remote_ip":"10.0.0.1","client_ip":%q}}`, v.at.Unix(), v.client)
		}),
		"older Caddy": written(func(v visit) string {
			return fmt.Sprintf(`{"ts":%d,"request":{"remote_addr":"%s:%d"}}`, v.at.UnixMilli(), v.client, 1024+v.at.Second())
		}),
		"named fields": append(written(func(v visit) string {
			return fmt.Sprintf(`{"@timestamp":%q,"source":{"ip":%q}}`, v.at.Format(time.RFC3339), v.client)
		}), "-time-field", "@timestamp", "-client-field", "source.ip"),
	} {
		t.Run(name, func(t *testing.T) {
			out := replayed(common, append(limits, args...)...)
			testkit.Contains(t, out, want...)
			testkit.Lacks(t, out, "Unreadable", "out of order", "only client")
		})
	}
}

func TestTrafficInEveryFormatIsDeniedAsTheModelPredicts(t *testing.T) {
	testkit.Slow(t)
	traffic := conformance.Traffic()
	var visits []visit
	for _, a := range traffic {
		visits = append(visits, visit{a.Client, a.At})
	}
	var limits []string
	denied, clients := "Requests denied", "Clients affected"
	for _, want := range conformance.Predict(traffic) {
		limits = append(limits, "-limit", want.Limit.String())
		denied, clients = denied+" | "+share(want.Denied, len(traffic)), clients+" | "+share(want.Clients, conformance.TrafficClients)
	}
	checkFormats(t, visits, slices.Clip(limits), denied, clients)
}

// acrossAnEdge is one client's ten requests in the ten seconds around a minute's end, and another's one.
func acrossAnEdge() (visits []visit) {
	for second := range 10 {
		visits = append(visits, visit{"203.0.113.7", testkit.Epoch.Add(time.Duration(55+second) * time.Second)})
	}
	return append(visits, visit{"203.0.113.8", testkit.Epoch.Add(time.Hour)})
}

func TestKnownTrafficInEveryFormat(t *testing.T) {
	checkFormats(t, acrossAnEdge(), []string{"-limit", "4/min fixed-window", "-limit", "4/min sliding-log"},
		"Requests: 11. Clients: 2. From 2026-01-01 00:00:55 to 2026-01-01 01:00:00 UTC.", "Requests denied | 2 (18.2%) | 6 (54.5%)",
		"Clients affected | 1 (50.0%) | 1 (50.0%)", "Most in one window | 8 by ", " | 4 by ", "(2) | ", "(6)\n")
}

func TestClientsAreKeyedAsTheMiddlewareKeysThem(t *testing.T) {
	var visits []visit
	for _, client := range []string{"2001:db8::1", "2001:DB8::2", "203.0.113.7", "::ffff:203.0.113.7", "A.example", "a.example."} {
		visits = append(visits, visit{client, testkit.Epoch})
	}
	testkit.Contains(t, replayed(logOf(visits, visit.common), "-limit", "1/min"), "Clients: 3.", "2001:db8::/64 (1)", "203.0.113.7 (1)", "a.example (1)")
	testkit.Contains(t, replayed(logOf(visits, visit.common), "-limit", "1/min", "-ipv6-prefix", "128"), "Clients: 4.")
}

func TestQueueDelaysAndUnlimitedAdmits(t *testing.T) {
	testkit.Contains(t, replayed(logOf(acrossAnEdge(), visit.common), "-limit", "1/2s leaky-bucket queue 3", "-limit", "unlimited"),
		"Requests denied | 2 (18.2%) | 0 (0.0%)", "Requests delayed | 7 (63.6%) | 0 (0.0%)", "1 by 203.0.113.7 | no window")
}

func TestCalendarAndBlockedLimits(t *testing.T) {
	testkit.Contains(t, replayed(logOf(acrossAnEdge(), visit.common), "-limit", "4/month", "-limit", "blocked"), "Requests denied | 6 (54.5%) | 11 (100.0%)")
}

func TestWindowFromFirstUseAndWeeklyLimits(t *testing.T) {
	got := replayed(logOf(acrossAnEdge(), visit.common), "-limit", "4/min fixed-window", "-limit", "4/min window-from-first-use", "-limit", "3/week calendar")
	testkit.Contains(t, got, "Requests denied | 2 (18.2%) | 6 (54.5%) | 7 (63.6%)")
}

func TestUnreadableLinesNameTheirCause(t *testing.T) {
	good := visit{"203.0.113.7", testkit.Epoch}.common()
	for line, cause := range map[string]string{
		"junk":                                           "none of the formats read: Common or Combined Log Format, JSON lines, AWS ALB, HAProxy, gin, or W3C",
		strings.Replace(good, "Jan", "Foo", 1):           `the time "01/Foo`,
		strings.Replace(good, ".7", ".777", 1):           "neither an address nor a host name",
		strings.Replace(good, "203.", "\x1b[2J", 1):      "neither an address nor a host name",
		"access.log:" + good:                             `"access.log:203.0.113.7" is neither`,
		"192.0.2.1, " + good:                             "is a list",
		good + "\r" + good:                               "carriage return",
		good + strings.Repeat(" x", maxLine):             "longer than 1 MiB",
		"2\x000\x003\x00":                                "UTF-16",
		`{"ts":1`:                                        "not valid JSON",
		`{"ts":1767225600,"ip":"203.0.113.7"}`:           "-client-field",
		`{"request":{"client_ip":"203.0.113.7"}}`:        "-time-field",
		`{"ts":1e400,"request":{"client_ip":"1.2.3.4"}}`: `the time "1e400"`,
	} {
		testkit.Contains(t, replayed(good+"\n\n"+line+"\njunk\n"+good, "-limit", "1/min"), "Requests: 2.", "The only client is 203.0.113.7.", "standard input: 2. The first is line 3: ", cause)
		testkit.Contains(t, replayed(line, "-limit", "1/min"), "error: standard input has no readable line; line 1: ", cause)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	whole, err := os.ReadFile(file(t, "whole.gz", logOf(acrossAnEdge(), visit.common)))
	testkit.NoError(t, err)
	cut := file(t, "cut", string(whole[:len(whole)-9]))
	for cause, args := range map[string][]string{
		"standard input is empty": nil,
		"no such file":            {"missing.log"},
		"is a directory":          {t.TempDir()},
		"unexpected EOF":          {cut},
		"expected a unit":         {"-limit", "5/fortnight"},
		"cannot be replayed":      {"-limit", "5 in-flight"},
		"would overwrite":         {"-svg", "access.log"},
	} {
		testkit.Contains(t, replayed("", append([]string{"-limit", "1/min"}, args...)...), cause)
	}
	testkit.Contains(t, replayed(""), "at least one -limit")
}

func TestChartIsWellFormedAndShowsTheDenials(t *testing.T) {
	path := filepath.Join(t.TempDir(), "chart.svg")
	replayed(logOf(acrossAnEdge(), visit.common), "-limit", "4/min sliding-log", "-svg", path)
	text, err := os.ReadFile(path)
	testkit.NoError(t, err)
	var svg struct {
		Paths []struct {
			D string `xml:"d,attr"`
		} `xml:"path"`
	}
	testkit.NoError(t, xml.Unmarshal(text, &svg))
	testkit.Contains(t, svg.Paths[0].D, "v-100.0", "v-10.0")
	testkit.Contains(t, svg.Paths[1].D, "v-60.0")
}

// gauge notes the heap each time that progress is shown.
type gauge []int

func (g *gauge) Write(p []byte) (int, error) {
	*g = append(*g, testkit.LiveHeap())
	return len(p), nil
}

func TestFloodOfLinesTakesNoMoreMemory(t *testing.T) {
	testkit.Slow(t)
	log, w := io.Pipe()
	go func() {
		lines := bufio.NewWriter(w)
		for i := range 700_000 {
			fmt.Fprintln(lines, visit{fmt.Sprint("203.0.113.", i%200), testkit.Epoch.Add(time.Duration(i) * 20 * time.Millisecond)}.common())
		}
		_ = w.CloseWithError(lines.Flush())
	}()
	c, err := parseArgs([]string{"-limit", "10/min sliding-log"}, io.Discard)
	testkit.NoError(t, err)
	var heaps gauge
	testkit.NoError(t, run(c, log, io.Discard, &heaps))
	if growth := heaps[4] - heaps[0]; growth > 200_000 {
		t.Errorf("400,000 more lines took %d more bytes", growth)
	}
}
