# scripts/setup puts the tools that it installs in .tools/bin.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Without this, older makes look for commands on the PATH that they started with.
SHELL := /usr/bin/env sh
# A cache that another checkout has filled names that checkout's files, and their nolint lines go unread.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

.PHONY: e2e runtimes generated test lint check-terraform check-vagrant nightly nightly-local nightly-programs vagrant-box vagrant-e2e
.PHONY: bugs track-record promises measure-programs bench soak bench-judge dist

# Run the catalogue. Pass flags for go test in ARGS, such as ARGS=-short.
e2e:
	@scripts/setup clusters runtimes
	go test ./e2e -tags e2e -v -timeout 60m $(ARGS)

# Get Docker and the CNI plugins for local clusters. No engine is started on this machine.
runtimes:
	@scripts/setup clusters runtimes

# Run a part of the generated scenarios. NOMAD_E2E_PROFILE=release make e2e runs them all.
generated:
	@scripts/setup clusters runtimes
	NOMAD_E2E_PROFILE=release go test ./e2e -tags e2e -v -run 'TestGenerated/^(batches_drain|fields_of_template|limits|back_off)$$' $(ARGS)

# Run the harness's own tests. Two packages at a time whatever the machine, since some start clusters.
test:
	@scripts/setup clusters runtimes tests terraform sshhosts
	go test -race -p 2 -timeout 30m ./... $(ARGS)

lint:
	@scripts/setup lint terraform
	go vet ./...
	go vet -tags e2e ./...
	GOOS=darwin go vet -tags e2e ./...
	golangci-lint run
	golangci-lint run --build-tags e2e
	shellcheck .ci/run scripts/* terraform/modules/nomad/scripts/*.sh internal/cmd/sshhosts/*.sh internal/runtimes/*.sh internal/export/*.sh vagrant/*.sh
	shellcheck --shell sh testdata/jobs/task.sh
	shellcheck --shell bash internal/host/keeper.bash
	CHECKPOINT_DISABLE=1 terraform fmt -check -diff -recursive terraform internal/cmd/nightly/testdata
	actionlint

check-terraform:
	@scripts/setup terraform providers
	scripts/check-terraform

check-vagrant:
	@scripts/setup vagrant
	scripts/check-vagrant

# The nightly is built and then exec'd, since go run passes no signal on. docs/nightly.md has its variables.
PROGRAMS := .tools/programs
NIGHTLY = $(PROGRAMS)/nightly -harness $(PROGRAMS)/nomad-e2e $(if $(filter undefined,$(origin BASELINE)),,-baseline "$$BASELINE")

nightly-programs:
	@scripts/setup terraform $(if $(filter Linux,$(shell uname)),clusters runtimes)
	go build -o $(PROGRAMS)/ ./cmd/nomad-e2e ./internal/cmd/nightly ./internal/cmd/sshhosts

# Provision machines, run the catalogue on them, destroy them, and gate.
nightly: nightly-programs
	exec $(NIGHTLY) -root "$${TERRAFORM_ROOT:-terraform/aws}" -profile "$${PROFILE:-full}" $(ARGS)

# The same on namespace hosts that run sshd, which takes root. sudo would reset PATH.
nightly-local: nightly-programs
	@scripts/setup clusters sshhosts
	@mkdir -p results # so that it stays the user's
	exec $(if $(filter 0,$(shell id -u)),,sudo --preserve-env --set-home env "PATH=$$PATH") \
		$(PROGRAMS)/sshhosts $(NIGHTLY) -root terraform/hosts -profile "$${PROFILE:-core}" $(ARGS)

# Build the Vagrantfile's box from Debian's packages, unless that has been done. PROVIDER is libvirt or virtualbox.
vagrant-box:
	scripts/build-box $(PROVIDER)

# Bring the Vagrantfile's machines up, and run what fits on them. Pass flags for nomad-e2e run in ARGS.
vagrant-e2e: $(if $(NOMAD_E2E_VAGRANT_BOX)$(NOMAD_E2E_VAGRANT_BOX_URL),,vagrant-box)
	vagrant up --provision
	go run ./cmd/nomad-e2e run --inventory .vagrant/nomad-e2e/inventory.json $(ARGS)

# Check each known bug on a release where it fails and on one where it holds.
bugs:
	@scripts/setup clusters runtimes
	go run ./internal/cmd/record bugs

# Run the catalogue on every tracked release, and rewrite docs/track-record.md.
track-record:
	@scripts/setup clusters runtimes
	go run ./internal/cmd/record track

# Rewrite docs/promises.md from the scenarios' rules.
promises:
	go run ./internal/cmd/record promises

# docs/measurements.md has the parts of these two. Pass some of their names in PARTS, and flags in ARGS.
MEASURE = $(PROGRAMS)/measure -harness $(PROGRAMS)/nomad-e2e $(ARGS)

measure-programs:
	@scripts/setup clusters runtimes
	go build -o $(PROGRAMS)/ ./cmd/nomad-e2e ./internal/cmd/measure

# Time runs, clusters and faults, and rewrite testdata/seconds.json.
bench: measure-programs
	$(MEASURE) bench $(PARTS)

# See whether verdicts stay the same under repetition, load and failures of the machine.
soak: measure-programs
	$(MEASURE) soak $(PARTS)

# Time the invariants on long histories.
bench-judge:
	go test -run '^$$' -bench . -benchtime 3x ./internal/invariant

dist:
	scripts/dist '$(VERSION)'
