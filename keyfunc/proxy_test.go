package keyfunc_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

const viewer = "CloudFront-Viewer-Address: "

var cloudFront = keyfunc.FromHeader("cloudfront-viewer-address")

// finds reports whether key takes r to come from exactly that address.
func finds(key core.Key, r *http.Request, address string) bool {
	return keyfunc.SkipRanges(key, address)(testkit.AsRequest(r))
}

// logOf returns what a new guard logs over many requests like r.
func logOf(key core.Key, r *http.Request) string {
	log := new(testkit.Log)
	testkit.Admits(once(key, core.WithLogger(log.Logger())), 30, r)
	return log.String()
}

// Every pattern of zero groups puts "::" in every place, at every length.
func TestViewerAddressEndsInAPort(t *testing.T) {
	key := keyfunc.IP(trusted, cloudFront)
	for groups := 1; groups < 256; groups++ {
		var bytes [16]byte
		for i := range 8 {
			bytes[2*i+1] = byte(groups >> i & 1 * (i + 1))
		}
		addr := netip.AddrFrom16(bytes)
		for _, host := range []string{addr.String(), addr.StringExpanded(), "[" + addr.String() + "]"} {
			for _, port := range []int{0, 1, 443, 9999, 10000, 65535} {
				value := fmt.Sprint(host, ":", port)
				testkit.Equal(t, value, finds(key, testkit.Get(proxy, viewer+value), addr.String()), true)
			}
		}
	}
}

func TestPortsWithoutBrackets(t *testing.T) {
	const full, realIP = "2001:db8:1:1:a:b:c:d", "X-Real-IP: "
	keyFor := map[string]core.Key{
		viewer: keyfunc.IP(trusted, cloudFront), xff: keyfunc.IP(trusted), realIP: keyfunc.IP(trusted, keyfunc.FromHeader("X-Real-IP")),
	}
	for header, key := range keyFor {
		for value, want := range map[string]string{
			ann: ann, ann + ":443": ann, "::ffff:" + ann: ann, "::ffff:" + ann + ":443": ann,
			full: full, full + ":50001": full, full + ":443": full, "2001:DB8:1:1:A:B:C:D:443": full,
			"2001:db8::1": "2001:db8::1", "2001:db8::1:50001": "2001:db8::1", "2001:db8:::443": "2001:db8::", "[2001:db8::1:443]": "2001:db8::1:443",
		} {
			testkit.Equal(t, header+value, finds(key, testkit.Get(proxy, header+value), want), true)
		}
		for _, value := range []string{full + ":", full + ":65536", full + ":+1", full + ":a", full + ":1:2", "[" + full + ":443]", ann + ":1:2", ":443"} {
			testkit.Equal(t, header+value+" is the proxy's", sameKey(t, key, testkit.Get(proxy, header+value), testkit.Get(proxy)), true)
		}
	}
	testkit.Equal(t, "a last group that could be a port", finds(keyFor[xff], testkit.Get(proxy, xff+"2001:db8::1:443"), "2001:db8::1:443"), true)
}

func TestUnspecifiedHopIsNoClient(t *testing.T) {
	for _, hop := range []string{"0.0.0.0", "0.0.0.0:0", "::", "[::]:80", "0:0:0:0:0:0:0:0", "::ffff:0.0.0.0", "::%eth0", ":::443"} {
		for line, key := range map[string]core.Key{
			xff + ann + ", " + hop:          keyfunc.IP(trusted),
			xff + hop:                       keyfunc.IP(keyfunc.TrustHops(1)),
			forwarded + `for="` + hop + `"`: keyfunc.IP(trusted, keyfunc.FromHeader("Forwarded")),
			viewer + hop:                    keyfunc.IP(trusted, cloudFront),
		} {
			testkit.Equal(t, line+" is the proxy's", sameKey(t, key, testkit.Get(proxy, line), testkit.Get(proxy)), true)
		}
	}
}

func TestTrustedHeaderThatNamesNoClientIsLoggedOnce(t *testing.T) {
	for _, c := range []struct {
		key        core.Key
		line, want string
	}{
		{keyfunc.IP(trusted), xff + "unknown", "header=X-Forwarded-For value=unknown peer=" + proxy},
		{keyfunc.IP(trusted), xff + "0.0.0.0", "value=0.0.0.0"},
		{keyfunc.IP(trusted), xff, `value=""`},
		{keyfunc.IP(trusted), xff + "a\nb", `value="a\nb"`},
		{keyfunc.IP(trusted), xff + strings.Repeat("9", 5000), "value=" + strings.Repeat("9", 96) + " "},
		{keyfunc.IP(keyfunc.TrustHops(2)), xff + ann, "too few hops"},
		{keyfunc.IP(trusted, cloudFront), viewer + "junk", "header=Cloudfront-Viewer-Address value=junk"},
		{keyfunc.IP(trusted, cloudFront), xff + ann, `header=Cloudfront-Viewer-Address value=""`},
	} {
		log := logOf(c.key, testkit.Get(proxy, c.line))
		testkit.Contains(t, log, c.want)
		testkit.Equal(t, "lines", strings.Count(log, "\n"), 1)
	}
	for name, r := range map[string]*http.Request{
		"a health check": testkit.Get(proxy), "a client's junk": testkit.Get(proxy, xff+"junk, "+ann),
		"a stranger's junk": testkit.Get(bob, xff+"junk"), "a client in the trusted range": testkit.Get(proxy, xff+"192.0.2.1"),
	} {
		testkit.Equal(t, name, logOf(keyfunc.IP(trusted), r), "")
	}
}

func TestUnreadableRemoteAddrIsNoUnixSocket(t *testing.T) {
	unix, tcp := new(net.UnixAddr), new(net.TCPAddr)
	for _, c := range []struct {
		remote   string
		listener net.Addr
		socket   bool
	}{
		{"", nil, false}, {"junk", nil, false}, {"example.com:80", nil, false}, {"", tcp, false}, {"@", tcp, false},
		{"@", nil, true}, {"/run/proxy.sock", nil, true}, {"@", unix, true}, {"", unix, true}, {"proxy.sock", unix, true},
	} {
		t.Run(fmt.Sprintf("%q on %T", c.remote, c.listener), func(t *testing.T) {
			r := testkit.Get(proxy, xff+ann).WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, c.listener))
			r.RemoteAddr = c.remote
			testkit.Equal(t, "trusted as a socket", finds(keyfunc.IP(keyfunc.TrustUnixSocket()), r, ann), c.socket)
			for _, key := range []core.Key{keyfunc.IP(), keyfunc.APIKey("Key")} {
				log := logOf(key, r)
				testkit.Equal(t, "called a socket", strings.Contains(log, "Unix socket"), c.socket)
				testkit.Equal(t, "called unreadable", strings.Contains(log, "RemoteAddr is unreadable"), !c.socket)
				testkit.Equal(t, "lines", strings.Count(log, "\n"), 1)
			}
			testkit.Equal(t, "the log where the peer is not needed", logOf(keyfunc.IP(keyfunc.TrustHops(1)), r), "")

			g := once(keyfunc.IP(), core.WithLogger(new(testkit.Log).Logger()))
			events := testkit.Observe(g)
			testkit.Equal(t, "admitted", testkit.Admits(g, 2, r), 1)
			testkit.Equal(t, "the key", events.Last().Key, "Unix socket or unreadable address")
		})
	}
}

func TestRewrittenPeerIsNeverBelieved(t *testing.T) {
	unix, tcp := new(net.UnixAddr), new(net.TCPAddr)
	for name, c := range map[string]struct {
		key      core.Key
		remote   string
		listener net.Addr
		status   int
	}{
		"behind trusted proxies":        {keyfunc.IP(trusted), bob, tcp, 500},
		"as a trusted proxy":            {keyfunc.IP(trusted), proxy, tcp, 500},
		"with no proxy":                 {keyfunc.IP(), "2001:db8::1", tcp, 500},
		"for a request with no key":     {keyfunc.APIKey("Key"), bob, tcp, 500},
		"on a socket":                   {keyfunc.IP(), bob, unix, 500},
		"on a trusted socket":           {keyfunc.IP(keyfunc.TrustUnixSocket()), bob, unix, 200},
		"where hops are counted":        {keyfunc.IP(keyfunc.TrustHops(1)), bob, tcp, 200},
		"where their header is missing": {keyfunc.IP(keyfunc.TrustHops(1), cloudFront), bob, tcp, 500},
		"from a serverless platform":    {keyfunc.IP(), ann, nil, 200},
		"an IPv6 peer that has a port":  {keyfunc.IP(keyfunc.TrustProxies("fe80::/10")), "[fe80::1%eth0]:4711", tcp, 200},
	} {
		r := testkit.Get(proxy, xff+ann).WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, c.listener))
		r.RemoteAddr = c.remote
		log := new(testkit.Log)
		testkit.Equal(t, name, testkit.Send(once(c.key, core.WithLogger(log.Logger())), r).Code, c.status)
		testkit.Equal(t, name+": the log names RealIP", strings.Contains(log.String(), "RealIP"), c.status == 500)
		if name != "for a request with no key" {
			testkit.Equal(t, name+": the client is found", finds(c.key, r, ann), c.status == 200)
			testkit.Equal(t, name+": the forged address is", finds(c.key, r, bob), false)
		}
	}
}
