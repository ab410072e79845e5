package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/weir-go/weir/headers"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Parse(pageText))

const html = "text/html; charset=utf-8"

type page struct{ User, Problem string }

func (p page) render() []byte {
	var text bytes.Buffer
	_ = pageTemplate.Execute(&text, p) // two strings into a buffer cannot fail
	return text.Bytes()
}

func show(w http.ResponseWriter, status int, p page) {
	w.Header().Set("Content-Type", html)
	w.WriteHeader(status)
	_, _ = w.Write(p.render())
}

func blockedPage(d headers.Denial) (mediaType string, body []byte) {
	wait := "a minute"
	if d.RetryAfter > time.Minute {
		wait = fmt.Sprintf("%d minutes", (d.RetryAfter+time.Minute-1)/time.Minute)
	}
	return html, page{Problem: "Too many attempts. Try again in " + wait + "."}.render()
}
