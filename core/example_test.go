package core_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func ExampleLimiter() {
	l := core.NewLimiter(core.TokenBucket(1, time.Minute, 2))
	for range 3 {
		d, err := l.Allow(context.Background(), "ann")
		if err != nil {
			fmt.Println("not allowed:", err)
			continue
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 1m0s
}

func ExampleParseLimit() {
	fmt.Println(core.ParseLimit("5 per 15 Minutes, sliding_window"))
	_, err := core.ParseLimit("100/3 months")
	fmt.Println(err)
	// Output:
	// 5/15m sliding-log <nil>
	// weir: limit "100/3 months": months differ in length: write one month, or a span in days
}

func ExampleNewGuard() {
	ip := keyfunc.IP()
	api := core.NewGuard([]core.Rule{
		{Name: "ip", Key: ip, Limit: core.TokenBucket(50, time.Second, 100)},
		{Name: "quota", Key: keyfunc.FirstOf(keyfunc.APIKey("X-API-Key"), ip), Limit: core.SlidingLog(1000, time.Hour)},
	})
	handler := nethttp.Middleware(api)(http.NotFoundHandler())

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Header().Get("RateLimit"))
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	// Output:
	// "ip";r=99;t=1
	// "ip";q=50;w=1, "quota";q=1000;w=3600
}

func ExampleNewLoginGuard() {
	login := core.NewLoginGuard(core.Login{IP: keyfunc.IP(), Account: keyfunc.Account("email")})
	signIn := nethttp.Middleware(login)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		nethttp.Succeeded(w, r)
	}))

	for range 6 {
		w := httptest.NewRecorder()
		signIn.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/login?email=ann&password=wrong", nil))
		fmt.Print(w.Code, " ")
	}
	// Output: 401 401 401 401 401 429
}
