package main

import (
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/core/promlimit"
	"github.com/weir-go/weir/nethttp"
	"github.com/weir-go/weir/nethttp/admin"
)

// service has one password, for its one user and for its operator.
type service struct {
	limits
	password    string
	geocoderURL string
	// step is how long the model takes for a word.
	step  time.Duration
	tasks chan task
}

func (s service) routes() http.Handler {
	s.api.Observe(core.LogObserver(nil))
	s.login.Observe(core.LogObserver(nil))
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(promlimit.New(s.api, s.login, s.geocoder))
	paced := &http.Client{Transport: nethttp.Transport(s.geocoder, nil)}

	api := http.NewServeMux()
	api.HandleFunc("GET /api/hello", hello)
	api.Handle("GET /api/geocode", s.geocode(paced))
	api.Handle("POST /api/complete", nethttp.MiddlewareWith(s.completions, refuse)(http.HandlerFunc(s.complete)))
	api.HandleFunc("POST /api/jobs", s.submit)

	mux := http.NewServeMux()
	mux.Handle("/api/", nethttp.MiddlewareWith(s.api, refuse)(api))
	mux.Handle("POST /api/report", nethttp.MiddlewareWith(s.reports, refuse)(http.HandlerFunc(s.report))) // not behind api, so that a waiter holds no charge
	mux.HandleFunc("GET /usage", s.usage)
	mux.Handle("POST /login", nethttp.Middleware(s.login)(http.HandlerFunc(s.signIn)))
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("/admin", s.askForPassword(admin.New(s.isOperator, s.api, s.login, s.geocoder)))
	return withRequestID(mux)
}

func (s service) geocode(client *http.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var resp *http.Response
		call, err := http.NewRequestWithContext(r.Context(), http.MethodGet, s.geocoderURL, nil)
		if err == nil {
			resp, err = client.Do(call)
		}
		if err != nil {
			http.Error(w, "the geocoder is busy", http.StatusServiceUnavailable)
			return
		}
		defer resp.Body.Close()
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body)
	}
}

func (s service) signIn(w http.ResponseWriter, r *http.Request) {
	if !s.isPassword(r.PostFormValue("password")) || r.PostFormValue("email") != "ann@example.com" {
		http.Error(w, "wrong email or password", http.StatusUnauthorized)
		return
	}
	nethttp.Succeeded(w, r)
	fmt.Fprintln(w, "welcome")
}

func (s service) isPassword(given string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(s.password)) == 1
}

func (s service) isOperator(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	return s.isPassword(password)
}

func (s service) askForPassword(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.isOperator(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="operators"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}
