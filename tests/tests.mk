# Tests and checks; docs/testing.md describes them.
#
# test, test-ghc and lint install packages and then call make again, because this file is read
# before there is a compiler to ask about the machine.

include tests/unit/unit.mk
include tests/fuzz/fuzz.mk
-include tests/vm/vm.mk
include tests/bench/bench.mk

GHC_VERSIONS ?= 8.10.7 9.2.8 9.6.7 9.8.4 9.10.2 9.12.1
PYTEST_FLAGS ?=
# Tests spend much of their time waiting for the kernel, and hold on a busy machine.
E2E_JOBS ?= 4

E2E = BUILD=$(BUILD) /usr/bin/python3 -B -m pytest tests/e2e -n $(E2E_JOBS) \
	-m "not (service or long or tools or bindings or alone)" $(PYTEST_FLAGS)
IN_PARALLEL = --no-print-directory --output-sync $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# perfd as the tests need it at times: it obeys the switches of daemon/lib/test_switch.h.
$(BUILD)/test/perfd: tests/switches.c $(filter-out %/test_switch.o,$(DAEMON_OBJECTS))
	$(call say,LD) $(CC) $(DAEMON_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

test-build: all $(BUILD)/test/perfd

.PHONY: test test-build test-e2e test-service test-long test-tools test-bindings test-causal soak \
	install-ghc test-ghc

test:
	@packaging/install-deps build test
	@$(MAKE) $(IN_PARALLEL) --keep-going test-build man test-unit
	@$(MAKE) --no-print-directory test-e2e

test-e2e: test-build
	$(E2E)

test-service test-long: test-%:
	@packaging/install-deps build test
	@$(MAKE) $(IN_PARALLEL) test-build
	$(E2E) -m "$* and not alone"

test-tools test-bindings: test-%:
	@packaging/install-deps build $*
	@$(MAKE) $(IN_PARALLEL) test-build
	$(E2E) -m $*

test-causal:
	@packaging/install-deps build test
	@$(MAKE) $(IN_PARALLEL) test-build
	$(E2E) -n 0 -m alone

soak:
	@$(MAKE) --no-print-directory test-service PYTEST_FLAGS='-k test_rounds_of --rounds=1000 -rP'

# BRIEF=1 leaves out Debian's GHC, which other targets cover. The oldest and the newest compiler get
# every test, and the others those of accuracy, labels, a profile and its names.
BRIEF_TESTS = not debian and ($(firstword $(GHC_VERSIONS)) or $(lastword $(GHC_VERSIONS)) or \
	test_ghc_accuracy or test_labels or test_a_split_inside or info_table_maps)

install-ghc:
	@packaging/install-deps build ghc
	@packaging/install-ghc $(GHC_VERSIONS)

test-ghc: install-ghc
	@$(MAKE) $(IN_PARALLEL) test-build
	$(E2E) -m matrix --ghc=$(shell echo debian $(GHC_VERSIONS) | tr ' ' ,) \
		$(if $(BRIEF),-k '$(BRIEF_TESTS)')

SOURCE_FILES = $(shell find .ci bpf client daemon docs include packaging tests \
	-name dist-newstyle -prune -o -name __pycache__ -prune -o -type f -print)
C_FILES := $(filter %.c %.cpp %.h,$(SOURCE_FILES))
TOOL_PYTHON = $(filter-out tests/%,$(filter %.py,$(SOURCE_FILES)))
SHELL_SCRIPTS = $(shell grep -lIE '^.!/(usr/)?bin/(env |busybox )?(ba)?sh' \
	$(filter-out %.py %.md,$(SOURCE_FILES)))
TIDY_STAMPS := $(patsubst %,$(TIDY)/%.ok,$(filter-out %.h,$(C_FILES)))
LINTERS := lint-bindings lint-format lint-layers lint-python lint-shell lint-haskell \
	lint-javascript lint-tidy

.PHONY: lint $(LINTERS)

lint:
	@packaging/install-deps build lint
	@$(MAKE) $(IN_PARALLEL) --keep-going $(LINTERS)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-layers: $(DAEMON_OBJECTS) $(CLIENT_OBJECTS)
	@python3 .ci/layers.py $(BUILD)/obj

lint-python:
	@flake8 $(filter %.py,$(SOURCE_FILES))
	@$(if $(TOOL_PYTHON),mypy --strict $(TOOL_PYTHON))

lint-shell:
	@shellcheck $(SHELL_SCRIPTS)

lint-haskell:
	@hlint $(filter %.hs,$(SOURCE_FILES))

# Only Debian's own Node.js finds Debian's modules without NODE_PATH.
lint-javascript:
	@NODE_PATH=/usr/share/nodejs eslint --format unix $(filter %.js,$(SOURCE_FILES))

lint-tidy: $(TIDY_STAMPS)

$(TIDY)/%: TIDY_FLAGS = $(DAEMON_FLAGS) -Itests/unit -Itests/workloads
$(TIDY)/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)
$(TIDY)/tests/workloads/names/origins.c.ok: TIDY_FLAGS = $(CLIENT_FLAGS)
$(TIDY)/client/%: TIDY_FLAGS = $(CLIENT_FLAGS)
$(TIDY)/tests/unit/client/%: TIDY_FLAGS = $(CLIENT_FLAGS) -Itests/unit
$(TIDY)/tests/workloads/guarded.c.ok: TIDY_FLAGS = -Wall -isystem $(shell ghc --print-libdir)/include
$(TIDY)/%.cpp.ok: TIDY_FLAGS = -Wall -Wextra -Iinclude

# With BRIEF=1 the analyser gives up on a function's paths sooner, and takes a third of the time.
TIDY_DEPTH = $(if $(BRIEF),-Xclang -analyzer-config -Xclang max-nodes=40000)

# clang-tidy knows a header that lies beside its source file by its absolute path.
$(TIDY_STAMPS): $(TIDY)/%.ok: % $(filter %.h,$(C_FILES)) .clang-tidy $(SKELETON) $(INTERFACE)
	$(call say,TIDY) clang-tidy --quiet \
		--header-filter='^($(CURDIR)/|\./)?(bpf|client|daemon|include|tests)/' $< \
		-- $(TIDY_FLAGS) $(TIDY_DEPTH) -Werror -Wno-unknown-warning-option \
		-fno-caret-diagnostics && touch $@
