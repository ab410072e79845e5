module github.com/weir-go/weir/core/otellimit

go 1.25.0

require (
	github.com/weir-go/weir v0.2.0
	go.opentelemetry.io/otel v1.28.0
	go.opentelemetry.io/otel/metric v1.28.0
	go.opentelemetry.io/otel/trace v1.28.0
)

require (
	golang.org/x/sync v0.21.0 // indirect
	golang.org/x/text v0.39.0 // indirect
	golang.org/x/time v0.5.0 // indirect
)

replace github.com/weir-go/weir => ../../
