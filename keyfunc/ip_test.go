package keyfunc_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/test/testkit"
	"github.com/weir-go/weir/keyfunc"
)

const xff, forwarded = "X-Forwarded-For: ", "Forwarded: "

var trusted = keyfunc.TrustProxies("192.0.2.0/24")

func TestIPFindsTheClient(t *testing.T) {
	ranges, rfc := keyfunc.IP(trusted), keyfunc.IP(trusted, keyfunc.FromHeader("forwarded"))
	single := keyfunc.IP(trusted, keyfunc.FromHeader("CF-Connecting-IP"))
	for name, c := range map[string]struct {
		key  core.Key
		r    *http.Request
		want string
	}{
		"no header is believed by default": {keyfunc.IP(), testkit.Get(bob, xff+ann, "X-Real-IP: "+ann, forwarded+"for="+ann), bob},
		"nor from a stranger":              {ranges, testkit.Get(bob, xff+ann), bob},
		"nor a stranger's Forwarded":       {rfc, testkit.Get(bob, forwarded+"for="+ann), bob},
		"nor a header that was not named":  {ranges, testkit.Get(proxy, "X-Real-IP: "+ann, forwarded+"for="+ann), proxy},
		"a port":                           {ranges, testkit.Get(proxy, xff+ann+":5001"), ann},
		"two lines":                        {ranges, testkit.Get(proxy, xff+"198.51.100.9", xff+ann), ann},
		"across lines":                     {ranges, testkit.Get(proxy, xff+"198.51.100.9,"+ann, xff+"192.0.2.1"), ann},
		"the nearest untrusted hop":        {ranges, testkit.Get(proxy, xff+"198.51.100.9, "+ann+", 192.0.2.1"), ann},
		"a mapped hop":                     {ranges, testkit.Get(proxy, xff+"::ffff:"+ann), ann},
		"a mapped peer":                    {ranges, testkit.Get("::ffff:"+proxy, xff+ann), ann},
		"NAT64":                            {ranges, testkit.Get("64:ff9b::cb00:7107"), ann},
		"one /64":                          {ranges, testkit.Get(proxy, xff+"[2001:db8:0:1::a]:80"), "2001:db8:0:1::b"},
		"a chosen prefix":                  {keyfunc.IP(keyfunc.IPv6Prefix(48)), testkit.Get("2001:db8:0:1::a"), "2001:db8:0:2::b"},
		"a zone":                           {keyfunc.IP(), testkit.Get("fe80::1%eth0"), "fe80::1"},
		"unknown stops the walk":           {ranges, testkit.Get(proxy, xff+ann+", unknown, 192.0.2.1"), "192.0.2.1"},
		"so does junk":                     {ranges, testkit.Get(proxy, xff+ann+", "+strings.Repeat("9", 5000)), proxy},
		"hops":                             {keyfunc.IP(keyfunc.TrustHops(2)), testkit.Get(proxy, xff+bob+", "+ann+", 198.51.100.9"), ann},
		"hops from a stranger":             {keyfunc.IP(keyfunc.TrustHops(1), trusted), testkit.Get(bob, xff+ann), bob},
		"Forwarded":                        {rfc, testkit.Get(proxy, forwarded+`for=198.51.100.9, proto=https;For="`+ann+`:80", for=192.0.2.1`), ann},
		"Forwarded IPv6":                   {rfc, testkit.Get(proxy, forwarded+`for="[2001:db8::1]:80"`), "2001:db8::1"},
		"a quoted comma":                   {rfc, testkit.Get(proxy, forwarded+`for=`+ann+`;host="a, for=`+bob+`"`), ann},
		"a client's open quote":            {rfc, testkit.Get(proxy, forwarded+`for="`+bob+`, for=`+ann), ann},
		"an obfuscated node":               {rfc, testkit.Get(proxy, forwarded+"for="+ann+", for=_hidden"), proxy},
		"one named header":                 {single, testkit.Get(proxy, "CF-Connecting-IP: "+ann, xff+bob), ann},
		"ranges as in a variable":          {keyfunc.IP(keyfunc.TrustProxies(" 10.0.0.0/8, " + proxy + "\r\n")), testkit.Get(proxy, xff+ann), ann},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Equal(t, "counted as "+c.want, sameKey(t, c.key, c.r, testkit.Get(c.want)), true)
			testkit.Equal(t, "counted as another", sameKey(t, c.key, c.r, testkit.Get("2001:db8:9::1")), false)
		})
	}
}

func TestNeighbouringNetworksAreApart(t *testing.T) {
	for a, b := range map[string]string{ann: bob, "2001:db8:0:1::a": "2001:db8:0:2::a", "64:ff9b::1": "64:ff9b::2"} {
		testkit.Equal(t, a+" and "+b, sameKey(t, keyfunc.IP(), testkit.Get(a), testkit.Get(b)), false)
	}
}

func TestIPListsEveryProblem(t *testing.T) {
	testkit.Panics(t, func() {
		keyfunc.IP(keyfunc.TrustProxies("10.0.0.0/33", "proxy.internal"), keyfunc.TrustHops(0), keyfunc.IPv6Prefix(129), keyfunc.FromHeader("X Y"))
	}, "5 problems", "10.0.0.0/33", "proxy.internal", "TrustHops", "IPv6Prefix", `"X Y"`)
	testkit.Panics(t, func() { keyfunc.IP(keyfunc.FromHeader("X-Real-IP")) }, "FromHeader needs")
	testkit.Panics(t, func() { keyfunc.IP(keyfunc.TrustProxies("")) }, "no ranges")
}

func TestTrustingTheInternetIsRefused(t *testing.T) {
	for _, ranges := range []string{"0.0.0.0/0", "::/0", "10.0.0.0/8, 0.0.0.0/1, 128.0.0.0/1", "::ffff:0:0/96", "2000::/3"} {
		testkit.Panics(t, func() { keyfunc.IP(keyfunc.TrustProxies(ranges)) }, "use TrustHops")
		testkit.Panics(t, func() { keyfunc.IP(keyfunc.TrustProxies(ranges), keyfunc.FromHeader("X-Real-IP")) }, "use TrustHops")
	}
	for _, key := range []core.Key{keyfunc.IP(keyfunc.TrustProxies("0.0.0.0/0"), keyfunc.TrustHops(1)), keyfunc.IP(keyfunc.TrustProxies("240.0.0.0/4, fc00::/7"))} {
		testkit.Equal(t, "found", finds(key, testkit.Get("240.0.0.1", xff+bob+", "+ann), ann), true)
	}
}

func TestUntrustedProxyIsReportedOnce(t *testing.T) {
	for _, c := range []struct {
		key      core.Key
		r        *http.Request
		warnings int
	}{
		{keyfunc.IP(), testkit.Get("10.0.0.1", xff+ann), 1},
		{keyfunc.APIKey("Key"), testkit.Get("10.0.0.1", xff+ann), 1},
		{keyfunc.IP(), testkit.Get("10.0.0.1"), 0},
		{keyfunc.IP(), testkit.Get(bob, xff+ann), 0},
		{keyfunc.IP(keyfunc.TrustProxies("10.0.0.0/8")), testkit.Get("10.0.0.1", xff+ann), 0},
	} {
		log := new(testkit.Log)
		testkit.Admits(once(c.key, core.WithLogger(log.Logger())), 100, c.r)
		testkit.Equal(t, "warnings", strings.Count(log.String(), "TrustProxies"), c.warnings)
	}
}

func TestLongHeaderAllocatesNoMore(t *testing.T) {
	for header, hop := range map[string]string{"X-Forwarded-For": ann, "Forwarded": "for=" + ann} {
		skip := keyfunc.SkipRanges(keyfunc.IP(trusted, keyfunc.FromHeader(header)), ann)
		req := testkit.AsRequest(testkit.Get(proxy, header+": "+strings.Repeat(hop+", ", 10_000)+hop))
		testkit.Equal(t, "allocations", testing.AllocsPerRun(10, func() { testkit.Equal(t, "found", skip(req), true) }), 0)
	}
}

func TestSkipRanges(t *testing.T) {
	skip := keyfunc.SkipRanges(keyfunc.IP(trusted), ann, "192.0.2.0/24", "2001:db8::1", "10.0.0.0/8")
	for r, want := range map[*http.Request]bool{
		testkit.Get(ann): true, testkit.Get(proxy, xff+ann): true, testkit.Get("2001:db8::1"): true,
		testkit.Get(bob, xff+ann): false, testkit.Get(proxy, xff+"junk"): false, testkit.Get("2001:db8::2"): false,
		testkit.Get(proxy): false, testkit.Get("10.0.0.1"): true, testkit.Get("10.0.0.1", xff+bob): false,
	} {
		testkit.Equal(t, r.RemoteAddr+" "+r.Header.Get("X-Forwarded-For"), skip(testkit.AsRequest(r)), want)
	}
	testkit.Panics(t, func() { keyfunc.SkipRanges(keyfunc.Global(), "x") }, "keyfunc.IP", `"x"`)
}

// Whatever a client writes, the entry that the proxy appends decides.
func fuzzHeader(f *testing.F, header, appended string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	key := keyfunc.IP(trusted, keyfunc.FromHeader(header))
	f.Fuzz(func(t *testing.T, written string) {
		for _, lines := range [][]string{{written + ", " + appended}, {written, appended}} {
			r := testkit.Get(proxy)
			r.Header[header] = lines
			testkit.Equal(t, "counted as the client", sameKey(t, key, r, testkit.Get(ann)), true)
		}
		alone := testkit.Get(proxy)
		alone.Header.Set(header, written)
		testkit.Equal(t, "counted at all", sameKey(t, key, alone, alone), true)
	})
}

func FuzzXForwardedFor(f *testing.F) {
	fuzzHeader(f, "X-Forwarded-For", ann, "", bob, "[::1", "1.2.3.4:,", "192.0.2.1, unknown,,")
}

func FuzzForwarded(f *testing.F) {
	fuzzHeader(f, "Forwarded", `for="`+ann+`:80"`, "", `for="`, `for="\`, `a="b\"";for=_x`, "for=192.0.2.1;for="+bob)
}

func FuzzAddressAgreesWithNetip(f *testing.F) {
	for _, seed := range []string{ann, ann + ":80", "01.2.3.4", "1.2.3.256", "1.2.3", "::ffff:1.2.3.4", "[fe80::1%z]:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := netip.ParseAddr(text)
		if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
			want, err = withPort.Addr(), nil
		}
		if len(text) <= keys.MaxAddress && !strings.Contains(text, "%") && (err == nil || !strings.ContainsAny(text, ":[")) {
			testkit.Equal(t, text, keys.ParseAddress(text), keys.Plain(want))
		}
	})
}

func TestClientIPIsTheWholeAddressAndNeverAProxys(t *testing.T) {
	ip := keyfunc.IP(keyfunc.TrustProxies(proxy))
	for _, c := range []struct{ peer, header, want string }{
		{proxy, "X-Forwarded-For: 198.51.100.1, 2001:db8::7", "2001:db8::7"},
		{ann, "X-Forwarded-For: " + bob, ann},
		{proxy, "Accept: */*", "invalid IP"},
	} {
		testkit.Equal(t, c.peer+" with "+c.header, keyfunc.ClientIP(ip, testkit.AsRequest(testkit.Get(c.peer, c.header))).String(), c.want)
	}
}
