// This is a sign-in page behind Weir's login guard. Sign in as ann@example.com
// with the password that it prints, or guess wrongly six times.
package main

import (
	"crypto/rand"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/weir-go/weir/core"
	"github.com/weir-go/weir/keyfunc"
	"github.com/weir-go/weir/nethttp"
)

func main() {
	addr := flag.String("addr", "localhost:8080", "where to listen")
	flag.Parse()

	password := rand.Text()[:10]
	log.Printf("open http://%s and sign in as ann@example.com with the password %s", *addr, password)
	// A real service keeps its secret, or each restart would forget every device.
	site := newSite(users{"ann@example.com": hashPassword(password)}, []byte(rand.Text()+rand.Text()))
	server := &http.Server{Addr: *addr, Handler: site, ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newSite(known users, deviceSecret []byte) http.Handler {
	login := core.NewLoginGuard(core.Login{
		IP:            keyfunc.IP(),
		Account:       keyfunc.Account("email"),
		DeviceSecrets: [][]byte{deviceSecret},
	}, core.WithDenialBody(blockedPage))

	signIn := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !known.verify(r.PostFormValue("email"), r.PostFormValue("password")) {
			show(w, http.StatusUnauthorized, page{Problem: "That email or password is wrong."})
			return
		}
		nethttp.Succeeded(w, r)
		show(w, http.StatusOK, page{User: r.PostFormValue("email")})
	})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { show(w, http.StatusOK, page{}) })
	mux.Handle("POST /login", nethttp.Middleware(login)(signIn))
	return http.NewCrossOriginProtection().Handler(mux)
}
