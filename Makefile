# scripts/setup puts the tools that it installs in .tools/bin.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Without this, older makes look for commands on the PATH that they started with.
SHELL := /usr/bin/env sh

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

.PHONY: e2e test lint bugs track-record promises bench dist

# Run the catalogue. Pass flags for go test in ARGS, such as ARGS=-short.
e2e:
	@scripts/setup clusters
	go test ./e2e -tags e2e -v -timeout 60m $(ARGS)

# Run the harness's own tests. One package at a time, since some start clusters.
test:
	@scripts/setup clusters tests
	go test -race -p 1 -timeout 30m ./... $(ARGS)

lint:
	@scripts/setup lint
	go vet ./...
	go vet -tags e2e ./...
	GOOS=darwin go vet -tags e2e ./...
	golangci-lint run
	golangci-lint run --build-tags e2e
	shellcheck .ci/run scripts/* && shellcheck --shell sh testdata/jobs/task.sh

# Check each known bug on a release where it fails and on one where it holds.
bugs:
	@scripts/setup clusters
	go run ./internal/cmd/record bugs

# Run the catalogue on every tracked release, and rewrite docs/track-record.md.
track-record:
	@scripts/setup clusters
	go run ./internal/cmd/record track

# Rewrite docs/promises.md from the scenarios' rules.
promises:
	go run ./internal/cmd/record promises

bench:
	go test -run '^$$' -bench . -benchtime 3x ./internal/invariant

dist:
	scripts/dist '$(VERSION)'
