module github.com/weir-go/weir/internal/e2e

go 1.26.0

require (
	github.com/go-chi/chi/v5 v5.5.0
	github.com/gorilla/mux v1.8.1
	github.com/weir-go/weir v0.1.0
)

require golang.org/x/time v0.16.0 // indirect

replace github.com/weir-go/weir => ../..
