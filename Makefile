GO ?= go
GOLANGCI_LINT ?= golangci-lint
CACHE_DIR := $(or $(XDG_CACHE_HOME),$(or $(HOME),/tmp)/.cache)/siltmq

# The black-box tests build the broker themselves, so the test cache cannot tell
# when it has changed: hence -count=1. "make vet" vets every file once.
GO_TEST = $(GO) test -count=1 -vet=off

# Build tags that guard tests. "soak" tests run for minutes, and "tools" tests
# need root and outside programs. "rabbitmq" tests need RabbitMQ,
# and "upgrade" tests the last release's binary. "simulation" guards code that
# other tests build for themselves. "invariants" switches assertions on.
ALL_TAGS := invariants,rabbitmq,simulation,soak,tools,upgrade

# "make test" leaves these to "make heavy", since each takes seconds of CPU or
# writes hundreds of MiB.
HEAVY_PACKAGES := ./test/process ./test/cluster ./test/links ./internal/storage/ledger
HEAVY_TESTS := \
	TestABackupGoesWithoutANodeOnlyIfThatIsAccepted \
	TestABackupUnderLoadRestoresOntoThreeEmptyNodesWithNothingMissing \
	TestADeletionIsUndoneInAClusterThroughAnyNode \
	TestAFanoutIsSentAndStoredOnceForEachNode \
	TestAPurgeIsUndoneAfterItsQueuesNodeWasKilled \
	TestAQueueThatShrinksGivesBackItsIndexBlocks \
	TestARestoreRefusesWhatIsUnsafeAndOutlastsInterruptions \
	TestBackupsUnderLoadAndGCHoldAllThatWasUnacknowledged \
	TestBenchRunsEveryScenarioAndLeavesNothing \
	TestDamageIsFoundBesideABrokerAndItsFileIsReadOnceSetAside \
	TestDelayedMessagesOutliveTheirNodeAndReachOneThatWasAway \
	TestDumpFilters \
	TestDumpFollowsMessagesThatGCMovesUnderIt \
	TestEverySyncIsNeeded \
	TestExportAndImportWorkThroughAnyNode \
	TestExportGoesOnUnderANewLeader \
	TestFanoutIsStoredOnceAndFreed \
	TestFederationFollowsAStormOfDefinitions \
	TestGrowingOntoANodeStoresAFanoutOnce \
	TestIOErrorAtEveryOperation \
	TestImportResumesAfterACrashWithAtMostOneBatchRepeated \
	TestImportStopsAtAFullQueueAndGoesOnFromThere \
	TestInspectorAndScrubKnowRewoundAndKeptMessages \
	TestInspectorTellsDamagedIndexBlocksFromFreedOnes \
	TestNodeThatReturnsAmidElectionsStoresAFanoutOnce \
	TestNodeThatWasLongAwayCatchesUp \
	TestOneSlowQueueOfAWideFanoutKeepsOnlyItsOwnReferences \
	TestReplacementAndItsBackupStoreAFanoutOnce \
	TestResizingUnderLoadKeepsEachKeysOrder \
	TestRewindThroughANodeThatDoesNotServeTheQueue \
	TestRollingRestartUnderLoad \
	TestScrubGivesUpNoMessage \
	TestScrubOfALoneNodeNamesTheQueuesAndSparesDeadRecords \
	TestShardingWalkThrough \
	TestShovelLosesNothing \
	TestStragglersDoNotHoldTheDisk \
	TestThePastTakesDiskOnlyOnceAndGivesItBack \
	TestUnloggedQueuesBehaveAsOthersOnEveryNode

# These never run under the race detector. The models run on one goroutine, so
# the race detector can find nothing in them. The others would pass up to 2 GB
# through the detector, along paths that smaller tests take too.
UNRACED_TESTS := \
	TestABackupGoesWithoutANodeOnlyIfThatIsAccepted \
	TestARestoreRefusesWhatIsUnsafeAndOutlastsInterruptions \
	TestDumpFollowsMessagesThatGCMovesUnderIt \
	TestEverySyncIsNeeded \
	TestExportGoesOnUnderANewLeader \
	TestFanoutIsStoredOnceAndFreed \
	TestIOErrorAtEveryOperation \
	TestIndexMatchesAModel \
	TestIndexWithAPastMatchesAModel \
	TestInspectorTellsDamagedIndexBlocksFromFreedOnes \
	TestPowerLossAtEveryOperation \
	TestPowerLossOnADiskThatAnotherProgramFills \
	TestPowerLossWhileDeadReferencesAreDropped \
	TestPowerLossWhilePayloadsAreShared \
	TestThePastTakesDiskOnlyOnceAndGivesItBack

# $(call exactly,A B) is the pattern that matches the tests A and B.
exactly = '^($(subst $() ,|,$(1)))$$'

.PHONY: build dist run cluster test heavy compat interop rabbitfiles upgrade api race tools soak fuzz bench vet lint clean

# Without cgo, like the tests, so that they share the dependencies that are compiled.
build:
	CGO_ENABLED=0 $(GO) build -o bin/siltmq ./cmd/siltmq

# Archives, Debian packages and checksums.
DIST_DIR ?= dist
DIST_PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	GO='$(GO)' tools/dist/build.sh '$(DIST_DIR)' $(DIST_PLATFORMS)

# Flags go in ARGS: make run ARGS='--data-dir /var/lib/siltmq'
run: build
	exec bin/siltmq serve $(ARGS)

# Nodes n1 to n3 serve AMQP on 5672 to 5674, HTTP on 15672 to 15674, and each
# other on 25672 to 25674. Ctrl-C stops them. One that is killed stays down, so
# that failover can be watched.
CLUSTER_DIR ?= data/cluster
CLUSTER_PORT ?= 5672
cluster: build
	@mkdir -p $(CLUSTER_DIR)
	@test -s $(CLUSTER_DIR)/secret || (umask 077; od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > $(CLUSTER_DIR)/secret)
	@peer=$$(($(CLUSTER_PORT) + 20000)); pids=; \
	trap 'kill $$pids 2>/dev/null; wait; exit 0' INT TERM HUP; \
	for n in 1 2 3; do \
		port=$$(($(CLUSTER_PORT) + n - 1)); \
		bin/siltmq serve --node-name n$$n --data-dir $(CLUSTER_DIR)/n$$n \
			--amqp-listen 127.0.0.1:$$port --http-listen 127.0.0.1:$$((port + 10000)) \
			--cluster-peers n1=127.0.0.1:$$peer,n2=127.0.0.1:$$((peer + 1)),n3=127.0.0.1:$$((peer + 2)) \
			--cluster-secret-file $(CLUSTER_DIR)/secret $(ARGS) & \
		pids="$$pids $$!"; \
		echo "n$$n: pid $$!, amqp://guest:guest@127.0.0.1:$$port/, http://127.0.0.1:$$((port + 10000))/"; \
	done; \
	failed=0; for pid in $$pids; do wait $$pid || failed=1; done; exit $$failed

# The black-box tests mostly wait, so they start first, and more of them run at
# once than there may be cores.
test:
	CGO_ENABLED=0 $(GO_TEST) -tags invariants -p 4 -parallel 4 -skip $(call exactly,$(HEAVY_TESTS)) \
		./test/process ./test/cluster ./test/links ./internal/storage/ledger ./replication/internal/simulation ./test/compat ./...

heavy:
	CGO_ENABLED=0 $(GO_TEST) -tags invariants -p 4 -run $(call exactly,$(HEAVY_TESTS)) $(HEAVY_PACKAGES)

# Against any broker, if SILTMQ_TEST_URL and SILTMQ_TEST_HTTP_URL are set. The
# tests mostly wait, so more run at once than there are cores.
compat:
	CGO_ENABLED=0 $(GO_TEST) -parallel 8 ./test/compat

# Shovels and federation with the RabbitMQ that the same two variables name.
interop:
	CGO_ENABLED=0 $(GO_TEST) -tags rabbitmq -run RabbitMQ ./test/links

# The inspector on the files of RabbitMQ nodes, which it starts and kills, side by
# side. SILTMQ_TEST_RABBITMQ lists the conda environments that hold them.
rabbitfiles:
	CGO_ENABLED=0 $(GO_TEST) -tags rabbitmq -parallel 4 ./test/rabbitfiles

# These two build the last release from git's history. The first upgrades a
# cluster of it under load, and the second compares the exported API with it.
upgrade:
	release=$$(GO='$(GO)' .ci/release) && SILTMQ_TEST_RELEASE=$$release/bin/siltmq \
		CGO_ENABLED=0 $(GO_TEST) -tags upgrade ./test/upgrade

api:
	GO='$(GO)' .ci/api

# The race detector needs a C compiler.
# The heavy tests take minutes under the detector, so "make soak" has that run.
race:
	CGO_ENABLED=1 $(GO_TEST) -race -timeout 20m -p 3 -skip $(call exactly,$(UNRACED_TESTS) $(HEAVY_TESTS)) \
		./test/process ./test/cluster ./replication/internal/simulation ./test/links ./test/compat ./...

tools:
	CGO_ENABLED=0 $(GO_TEST) -tags tools -run '^TestTool' ./test/...

soak:
	CGO_ENABLED=1 $(GO_TEST) -race -timeout 30m -p 3 -run $(call exactly,$(HEAVY_TESTS)) -skip $(call exactly,$(UNRACED_TESTS)) $(HEAVY_PACKAGES)
	CGO_ENABLED=0 $(GO_TEST) -tags soak,invariants -timeout 4h ./...

# Every fuzz target in turn. An input that fails is kept in the package's
# testdata/fuzz, where "make test" runs it from then on. Inputs are not
# minimised, since that takes nearly all the time of the larger targets.
FUZZ_TIME ?= 2m
FUZZ_PACKAGES ?= ./...
fuzz:
	@set -e; for dir in $$($(GO) list -f '{{.Dir}}' $(FUZZ_PACKAGES)); do \
		for target in $$(cat "$$dir"/*.go | sed -n 's/^func \(Fuzz[A-Za-z0-9]*\)(.*/\1/p'); do \
			echo "$$target in $$dir"; \
			CGO_ENABLED=0 $(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 0 "$$dir"; \
		done; \
	done

# Measures a throwaway SiltMQ, against the broker at RABBITMQ_URL if that is set.
# More flags go in ARGS: make bench ARGS='--driver amqp091'
BENCH_DIR ?= dist/bench
BENCH_DURATION ?= 5s
BENCH_REPEATS ?= 3
BENCH_SCENARIOS ?= 16b 1kib 64kib fanout 100-queues one-confirm latency latency-bursts many-connections backlog
bench: build
	bench/reference.sh bin/siltmq $(BENCH_DIR) $(BENCH_SCENARIOS) \
		--duration $(BENCH_DURATION) --repeats $(BENCH_REPEATS) $(ARGS)

# Without cgo, to share what the tests have compiled.
vet lint: export CGO_ENABLED = 0
vet:
	$(GO) vet ./...
	$(GO) vet -tags $(ALL_TAGS) ./...

# Twice, because a tag can exclude files as well as add them. Each checkout has
# a cache of its own: a cached finding names its file by an absolute path, and
# the linter reads that file to see whether the finding is excused.
lint: export GOLANGCI_LINT_CACHE = $(CACHE_DIR)/lint-$(firstword $(shell pwd -P | cksum))
lint: vet
	$(GOLANGCI_LINT) run ./...
	$(GOLANGCI_LINT) run --build-tags $(ALL_TAGS) ./...

clean:
	rm -rf bin
