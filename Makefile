# One set of build settings, so that every target shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath
# Cached findings name files by their full path, so one from another checkout escapes its nolint comment.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
REPOSITORY ?= localhost/topokeeper
IMAGE ?= $(REPOSITORY):dev
ARCH ?= $(shell go env GOARCH)
FUZZTIME ?= 30s
KUBELETS ?= 1.31.4 1.32.3 1.34.3
PREVIOUS ?= ac3155e
DIST ?= dist
RELEASE_URL ?= https://github.com/topokeeper/topokeeper/releases/download/$(VERSION)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

# gRPC's trace pages use text/template, for which the linker keeps every method of every type: 10 MB.
# The tests and the demo take the same tag, so that what they build is compiled only once.
release := go build -tags grpcnotrace -ldflags '-s -w -X main.stampedVersion=$(VERSION)'
# For its own platform, the image shares the program that `make build` links.
image_program := $(if $(filter linux/$(ARCH),$(shell go env GOOS)/$(shell go env GOARCH)),bin,dist/linux_$(ARCH))/topokeeper
chart := deploy/helm/topokeeper
lab := $(CURDIR)/test/lab/numa-lab

.PHONY: build test demo integration baseline e2e e2e-kubelets e2e-upgrades e2e-build conformance lint generate image dist bench guard-bench fleet-bench soak fuzz clean help

build: ## bin/topokeeper
	$(release) -o bin/topokeeper ./cmd/topokeeper

test: ## Tests that need only Go; RACE=1 adds the race detector, which needs a C compiler
	$(if $(filter 1,$(RACE)),CGO_ENABLED=1 go test -race,go test) -tags grpcnotrace -count=1 -timeout 20m $(TEST_FLAGS) ./...

demo: ## The agent on a simulated two-socket node
	go run -tags grpcnotrace ./test/demo

integration: ## Tests that need kube-apiserver, kube-scheduler and etcd (from PATH or KUBEBUILDER_ASSETS), helm, kubectl, promtool, buildah or git
	go test -count=1 -timeout 20m -tags integration $(TEST_FLAGS) ./test/integration/... ./test/release

baseline: ## At a release: add what this checkout offers to the baselines of test/release, as RELEASE
	go test -count=1 -tags integration ./test/release -record $(or $(RELEASE),$(error name the release: make baseline RELEASE=v1.2.0))

e2e: e2e-build ## Tests in the lab, as root, after `test/lab/numa-lab setup`; RUN=<regexp> chooses some, KUBELET=1.32.3 and CONTAINERD=1.7 other versions
	trap '$(lab) down' EXIT; trap 'exit 130' INT TERM; \
	$(lab) up && cd test/e2e && $(lab) exec ../../bin/e2e.test -test.v -test.timeout 60m -test.run '$(value RUN)' $(E2E_FLAGS)

e2e-kubelets: ## The object's tests and the full TestExplain on each of KUBELETS
	for version in $(KUBELETS); do \
		$(MAKE) e2e KUBELET=$$version RUN='TestObject|TestExplain' E2E_FLAGS=-explain.full || exit; \
	done

e2e-upgrades: ## Upgrades, rollbacks, evictions and staging on both containerds, also from and to the release PREVIOUS
	rm -rf dist/previous && mkdir -p dist/previous && git archive $(PREVIOUS) | tar -x -C dist/previous
	$(MAKE) -C dist/previous image IMAGE=localhost/topokeeper:previous VERSION=$(PREVIOUS)
	for version in 2.4 1.7; do \
		$(MAKE) e2e CONTAINERD=$$version RUN='Upgrade|Evicted|Draft' E2E_FLAGS=-previous=$(CURDIR)/dist/previous || exit; \
	done

conformance: ## A real NodeResourceTopologyMatch scheduler against simulated nodes; SCHEDULER=<its binary>
	go test -count=1 -v -timeout 15m -tags integration ./test/conformance \
		-scheduler $(abspath $(or $(SCHEDULER),$(error name the scheduler: make conformance SCHEDULER=PATH)))

e2e-build: build image
	go test -c -tags e2e -o bin/e2e.test ./test/e2e

lint: ## Needs golangci-lint, opa, helm, kubectl, promtool, shellcheck and actionlint
	golangci-lint run
	go vet -tags integration,e2e ./...
	go run ./test/typecheck darwin/arm64 windows/amd64 linux/arm64
	opa check --strict policies
	opa fmt --diff --fail policies
	opa test policies/
	helm lint --strict $(chart)
	helm lint --strict $(chart) --set guard.enabled=true,webhook.enabled=true,podMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true
	promtool check rules $(chart)/files/alerts.yaml
	promtool test rules deploy/alerts_test.yaml
	deploy/kustomize/render --check
	kubectl kustomize deploy/kustomize >/dev/null
	shellcheck .ci/run deploy/kustomize/render deploy/krew-manifest $(lab) test/lab/guest/bin/*
	actionlint .github/workflows/*.yaml

generate: ## Rewrite the generated files; needs helm, clang, llvm-strip and libbpf's headers
	go generate ./...

image: ## dist/topokeeper.tar, without a container engine; ARCH=arm64 for another architecture
	GOOS=linux GOARCH=$(ARCH) $(release) -o $(image_program) ./cmd/topokeeper
	mkdir -p dist
	go run ./deploy/image -name $(IMAGE) -o dist/topokeeper.tar $(ARCH)=$(image_program)

bench: ## The benchmarks in docs/performance.md; takes BENCH_FLAGS
	go run ./test/bench $(BENCH_FLAGS)

guard-bench: ## The guard's benchmark, with 5,000 nodes; takes BENCH_FLAGS
	go run ./test/guardbench $(BENCH_FLAGS)

fleet-bench: ## capacity, explain and topology, with 5,000 nodes
	go test -run '^$$' -bench . -benchtime 3x ./test/fleetbench

soak: ## The model test, at length
	go test -tags integration -timeout 0 ./test/integration -run TestModel -args -soak

fuzz: ## Each fuzz test in turn, for FUZZTIME
	grep -rEo --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "$${file%/*}" || exit; \
	done

clean: ## Remove bin and dist
	rm -rf bin dist

help: ## This list
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14

out := $(abspath $(DIST))/release
archive = $(out)/topokeeper_$(VERSION)_$(subst /,_,$1).$(if $(filter windows/%,$1),zip,tar.gz)
# Helm and krew take only semantic versions, which a commit with no tag before it lacks.
semver = $(if $(filter v%,$(VERSION)),$(VERSION:v%=%),0.0.0-g$(VERSION))

dist: $(PLATFORMS:%=archive/%) ## A release in dist/release: the CLI for PLATFORMS, the image and chart for REPOSITORY, and a krew manifest
	go run ./deploy/image -oci -name $(REPOSITORY):$(VERSION) -o $(out)/topokeeper_$(VERSION)_image.tar \
		$(foreach arch,$(notdir $(filter linux/%,$(PLATFORMS))),$(arch)=$(DIST)/linux_$(arch)/topokeeper)
	rm -rf $(DIST)/chart && cp -r $(chart) $(DIST)/chart
	sed 's|^  repository: .*|  repository: $(REPOSITORY)|; s|^  tag: .*|  tag: "$(VERSION)"|' $(chart)/values.yaml >$(DIST)/chart/values.yaml
	helm package $(DIST)/chart --version $(semver) --app-version $(VERSION) --destination $(out)
	deploy/krew-manifest v$(semver) $(RELEASE_URL) $(foreach platform,$(PLATFORMS),$(call archive,$(platform))) >$(out)/topokeeper.yaml
	cd $(out) && sha256sum topokeeper_$(VERSION)_* topokeeper-$(semver).tgz topokeeper.yaml >SHA256SUMS

archive/%:
	GOOS=$(*D) GOARCH=$(*F) $(release) -o $(DIST)/$(*D)_$(*F)/ ./cmd/topokeeper
	mkdir -p $(out)
	cp LICENSE $(DIST)/$(*D)_$(*F)/
	cd $(DIST)/$(*D)_$(*F) && $(if $(filter windows,$(*D)),zip -q,tar -czf) $(call archive,$*) LICENSE topokeeper*
