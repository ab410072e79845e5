MODULES := . internal/test/e2e echov5 fiberv3 grpc core/otellimit examples/saas internal/test/bench

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# Where Debian puts pgbouncer and PostgreSQL's server.
export PATH := $(PATH):/usr/sbin$(addprefix :,$(lastword $(sort $(wildcard /usr/lib/postgresql/*/bin))))

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir-tools
LINT_VERSION := v2.15.0
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: test test-newest vet lint bench check-floors check-install

# Modules run one at a time, or tests of timeouts would be starved on two cores. The tests that skip under the race
# detector leave their packages and names in $WEIR_NOTES, and then run without it.
test:
	@$(if $(RACE),,echo "SKIPPED: the race detector, because cgo is off or there is no C compiler")
	@set -e; export GORACE=atexit_sleep_ms=0 WEIR_NOTES=$$(mktemp -d); cd $$WEIR_NOTES; touch skipped packages tests; \
		trap 'sort -u skipped; rm -r $$WEIR_NOTES' EXIT; \
		printf '%s\n' $(MODULES) | xargs -I {} go -C "$(CURDIR)"/{} test $(RACE) -parallel 8 ./...; \
		sort -u packages | xargs -P 2 -I {} go -C {} test -parallel 8 -run "^($$(paste -s -d '|' tests))$$" .

# go.mod names the oldest versions that work. This runs the adapters and stores on the newest.
test-newest:
	bash .ci/newest

# For some rows only: make bench BENCH="-run Redis"
bench:
	@cd internal/test/bench && go run . $(BENCH)

# The last line is for 32-bit ints, and for the code that stands in for amd64's assembly.
vet:
	$(call each,go build -o /dev/null ./... && go vet ./... && go mod tidy -diff)
	GOARCH=arm go build ./core/... ./keyfunc ./nethttp/...

lint: $(LINT)
	$(call each,$(LINT) run --config $(CURDIR)/.golangci.yml ./...)

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

check-floors:
	bash .ci/floors

check-install:
	cd internal/test/e2e && go test -v -count=1 -timeout 30m -tags install ./install
