# libFuzzer targets, under ASan and UBSan. Corpora and failing inputs stay in $(BUILD)/fuzz.

FUZZ_SECONDS ?= 5
FUZZ_PROGRAMS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_TARGETS := $(FUZZ_PROGRAMS) code
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(filter-out daemon/main.c,$(DAEMON_SOURCES))
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/%.o)
FUZZ_CLIENT_PROGRAMS := $(BUILD)/fuzz/heap $(BUILD)/fuzz/origins $(BUILD)/fuzz/report
FUZZ_DAEMON_PROGRAMS := $(filter-out $(FUZZ_CLIENT_PROGRAMS),$(FUZZ_PROGRAMS:%=$(BUILD)/fuzz/%))
FUZZ_CLIENT_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/%.o,$(wildcard \
	$(patsubst %,client/%/*.c,census compare heap html render report saved stacks support)) $(LIB_SOURCES))

$(BUILD)/fuzz/daemon/%.o: daemon/%.c
	$(call say,FUZZ) $(CLANG) $(DAEMON_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(BUILD)/fuzz/client/%.o: client/%.c
	$(call say,FUZZ) $(CLANG) $(CLIENT_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(filter $(BUILD)/fuzz/daemon/kernel/%,$(FUZZ_OBJECTS)): | $(SKELETON)
$(BUILD)/fuzz/daemon/api/service.o: $(INTERFACE)

$(BUILD)/fuzz/daemon.a: $(FUZZ_OBJECTS)
$(BUILD)/fuzz/client.a: $(FUZZ_CLIENT_OBJECTS)
$(BUILD)/fuzz/daemon.a $(BUILD)/fuzz/client.a:
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_CLIENT_PROGRAMS): $(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/fuzz.h $(BUILD)/fuzz/client.a
	$(call say,FUZZ) $(CLANG) $(CLIENT_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer -o $@ $< $(BUILD)/fuzz/client.a $(CLIENT_LIBS)

$(FUZZ_DAEMON_PROGRAMS): $(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/fuzz.h $(BUILD)/fuzz/daemon.a
	$(call say,FUZZ) $(CLANG) $(DAEMON_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer -o $@ $< $(BUILD)/fuzz/daemon.a $(DAEMON_LIBS)

$(BUILD)/fuzz/elf $(BUILD)/fuzz/origins: tests/fuzz/patching.h
$(BUILD)/fuzz/heap: $(wildcard tests/unit/client/heap/fake*.h)
$(BUILD)/fuzz/http: tests/unit/bpf/conversation.h $(wildcard bpf/http/framing*.h)

# A corpus of its own, since one Haskell program takes far longer to scan than a small file.
$(BUILD)/fuzz/code: $(BUILD)/fuzz/elf
	$(call say,LN) ln -sf elf $@

$(TIDY)/tests/fuzz/heap.c.ok $(TIDY)/tests/fuzz/origins.c.ok $(TIDY)/tests/fuzz/report.c.ok: TIDY_FLAGS = $(CLIENT_FLAGS)

$(BUILD)/fuzz/seeded: tests/fuzz/make-seeds tests/fuzz/Seed.hs
	$(call say,SEED) $< $(BUILD)/fuzz/corpus && touch $@

.PHONY: test-fuzz $(FUZZ_TARGETS:%=fuzz-%)

test-fuzz:
	@packaging/install-deps build fuzz
	@$(MAKE) $(IN_PARALLEL) --keep-going $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/% $(BUILD)/fuzz/seeded
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$<- \
		$(if $(filter code origins,$*),-max_len=4194304) $(if $(filter report,$*),-close_fd_mask=2) \
		$(BUILD)/fuzz/corpus/$* 2>$<.log || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(grep DONE $<.log)"

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_CLIENT_OBJECTS:.o=.d)
