# libFuzzer targets, under ASan and UBSan. Corpora and failing inputs stay in $(BUILD)/fuzz.

FUZZ_SECONDS ?= 5
FUZZ_PROGRAMS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_TARGETS := $(FUZZ_PROGRAMS) code
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(wildcard daemon/model/*.c daemon/support/*.c daemon/target/*.c \
	daemon/target/*/*.c daemon/kernel/events*.c) daemon/kernel/pmu.c \
	$(addprefix daemon/,api/parameters.c api/server.c api/service.c session/rules.c \
	session/settings.c)
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/%.o)

$(BUILD)/fuzz/daemon/%.o: daemon/%.c
	$(call say,FUZZ) $(CLANG) $(DAEMON_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(BUILD)/fuzz/daemon/api/service.o: $(INTERFACE)

$(BUILD)/fuzz/daemon.a: $(FUZZ_OBJECTS)
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_PROGRAMS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: tests/fuzz/%.c tests/fuzz/fuzz.h \
		$(BUILD)/fuzz/daemon.a
	$(call say,FUZZ) $(CLANG) $(DAEMON_FLAGS) -Wno-unknown-warning-option $(FUZZ_FLAGS) \
		-fsanitize=fuzzer -o $@ $< $(BUILD)/fuzz/daemon.a $(DAEMON_LIBS)

# A corpus of its own, since one Haskell program takes far longer to scan than a small file.
$(BUILD)/fuzz/code: $(BUILD)/fuzz/elf
	$(call say,LN) ln -sf elf $@

$(BUILD)/fuzz/seeded: tests/fuzz/make-seeds tests/fuzz/Seed.hs
	$(call say,SEED) $< $(BUILD)/fuzz/corpus && touch $@

.PHONY: test-fuzz $(FUZZ_TARGETS:%=fuzz-%)

test-fuzz:
	@packaging/install-deps build fuzz
	@$(MAKE) $(IN_PARALLEL) --keep-going $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/% $(BUILD)/fuzz/seeded
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$<- \
		$(if $(filter code,$*),-max_len=4194304) $(BUILD)/fuzz/corpus/$* 2>$<.log || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(grep DONE $<.log)"

-include $(FUZZ_OBJECTS:.o=.d)
