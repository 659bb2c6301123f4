SHELL := bash
.SHELLFLAGS := -euo pipefail -c

# The modules that hold Go code. The others under tools/ only pin versions.
TESTED := . bench
MODULES := $(TESTED) tools
each = for module in $(1); do (cd $$module && echo "== $$module" && $(2)); done

# Go builds each tool once and keeps it in its own cache, outside the checkout.
GOLANGCI = "$$(go -C '$(CURDIR)/tools/lint' tool -n golangci-lint)"
BUF = "$$(go -C tools/lint tool -n buf)"

ENGINES = eval "$$(scripts/services.sh env)"
AGAINST ?= main
BENCH ?= .
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 windows/amd64
CONCURRENT = ./idgen ./dbproxy/... ./command ./projections ./projections/follow ./events/feed ./query ./internal/wake

.PHONY: help build release generate fmt lint tidy breaking test race install-check faults services services-stop bench

help: ## List the chores
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/gaojian
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/gaojian

release: ## Build release archives in dist/ for PLATFORMS
	scripts/release.sh $(PLATFORMS)

generate: ## Regenerate the Go code and the OpenAPI and AsyncAPI documents from the protos
	scripts/proto.sh generate

fmt: ## Format Go and proto files
	@$(call each,$(MODULES),$(GOLANGCI) fmt)
	@$(BUF) format --write

lint: ## Check the imports, the topics' contract, formatting, go vet and golangci-lint
	@if go list -deps ./cmd/gaojian | grep -E '/gaojian/.*test(env)?$$'; then echo 'The product imports this test support.'; exit 1; fi
	scripts/proto.sh contract
	@$(BUF) format --diff --exit-code
	@$(call each,$(MODULES),go vet ./... && $(GOLANGCI) run)

tidy: ## Tidy every go.mod
	@$(call each,$(MODULES) tools/lint tools/vitess,go mod tidy $(TIDYFLAGS))

breaking: ## Check the protos for changes that break the commit AGAINST (main)
	scripts/proto.sh breaking $(AGAINST)

test: ## Run the tests, on the real engines too if they are running
	@$(ENGINES); $(call each,$(TESTED),go test $(TESTFLAGS) ./...)

race: ## Run the tests of the concurrent core with the race detector, on SQLite
	env -u CI $(addprefix -u GAOJIAN_TEST_,MYSQL MYSQL2 SEARCH VITESS S3) go test -race $(TESTFLAGS) $(CONCURRENT)

install-check: ## Install the last commit as users do, and use it
	scripts/install-check.sh

faults: ## Run the long fault suite, and show that it catches a missing fence or idempotency check
	@$(ENGINES); GAOJIAN_TEST_LONG=1 go test -count=1 -timeout 30m -v ./server/faults

services: ## Install and start MySQL, OpenSearch, Vitess and an S3 server on loopback
	scripts/services.sh start

services-stop: ## Stop them
	scripts/services.sh stop

bench: ## Run the Go benchmarks that match BENCH (all)
	@$(ENGINES); $(call each,$(TESTED),go test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem ./...)
