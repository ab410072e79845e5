module github.com/weir-go/weir/echov5

go 1.25.0

require (
	github.com/labstack/echo/v5 v5.3.1
	github.com/weir-go/weir v0.2.0
)

require (
	golang.org/x/sync v0.22.0 // indirect
	golang.org/x/text v0.40.0 // indirect
	golang.org/x/time v0.15.0 // indirect
)

replace github.com/weir-go/weir => ../
