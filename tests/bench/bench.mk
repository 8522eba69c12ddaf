# The benchmark. ONLY=name,name chooses cases and ROUNDS=n repeats them; ONLY=list describes them.

BENCH_TOOLS := $(BUILD)/bench/aggregate $(BUILD)/bench/empty_probe

$(BUILD)/bench/aggregate: $(filter $(BUILD)/obj/daemon/model/%,$(DAEMON_OBJECTS)) $(BUILD)/obj/lib.a
$(BUILD)/bench/empty_probe: $(BUILD)/obj/daemon/kernel/uprobe_multi.o

$(BENCH_TOOLS): $(BUILD)/bench/%: tests/bench/workloads/%.c
	$(call say,LD) $(CC) $(DAEMON_FLAGS) -Itests/workloads $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		-MD -MP -o $@ $< $(filter %.o %.a,$^) -lbpf -lm

.PHONY: bench
bench:
	@packaging/install-deps build bench
	@$(MAKE) $(IN_PARALLEL) --silent test-build $(BENCH_TOOLS)
	@BUILD=$(BUILD) PYTHONPATH=tests/e2e /usr/bin/python3 -B tests/bench/main.py \
		$(if $(ONLY),--only='$(ONLY)') $(if $(ROUNDS),--rounds='$(ROUNDS)')

-include $(BENCH_TOOLS:=.d)
