# Unit tests: one cmocka program per tests/unit/**/test_*.c, under ASan and UBSan.
# Each links against an archive, so it needs only the modules that it uses.

SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_SOURCES := $(shell find tests/unit -name 'test_*.c')
UNIT_TESTS := $(UNIT_SOURCES:tests/%.c=$(BUILD)/%)
UNIT_DAEMON := $(patsubst %.c,$(BUILD)/asan/%.o,$(filter-out daemon/main.c,$(DAEMON_SOURCES)))
UNIT_CLIENT := $(patsubst %.c,$(BUILD)/asan/%.o,$(filter-out client/main.c,$(CLIENT_SOURCES)))

$(BUILD)/asan/daemon/%.o: daemon/%.c
	$(call say,ASAN) $(CC) $(DAEMON_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(BUILD)/asan/client/%.o: client/%.c
	$(call say,ASAN) $(CC) $(CLIENT_FLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(filter $(BUILD)/asan/daemon/kernel/%,$(UNIT_DAEMON)): | $(SKELETON)
$(BUILD)/asan/daemon/api/service.o: $(INTERFACE)

$(BUILD)/asan/daemon.a: $(UNIT_DAEMON)
$(BUILD)/asan/client.a: $(UNIT_CLIENT) $(LIB_SOURCES:%.c=$(BUILD)/asan/%.o)
$(BUILD)/asan/daemon.a $(BUILD)/asan/client.a:
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

# The daemon under the sanitizers, for running the end-to-end tests against by hand.
$(BUILD)/asan/perfd: $(BUILD)/asan/daemon/main.o $(UNIT_DAEMON)
	$(call say,LD) $(CC) $(SANITIZE) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/unit/client/%: tests/unit/client/%.c $(BUILD)/asan/client.a
	$(call say,TEST) $(CC) $(CLIENT_FLAGS) -Itests/unit $(SANITIZE) -MD -MP -o $@ $< \
		$(BUILD)/asan/client.a $(CLIENT_LIBS) -lcmocka

$(BUILD)/unit/%: tests/unit/%.c $(BUILD)/asan/daemon.a
	$(call say,TEST) $(CC) $(DAEMON_FLAGS) -Itests/unit $(SANITIZE) -MD -MP -o $@ $< \
		$(BUILD)/asan/daemon.a $(DAEMON_LIBS) -lcmocka

.PHONY: test-unit $(UNIT_TESTS:=.run)
test-unit: $(UNIT_TESTS:=.run)

$(UNIT_TESTS:=.run): %.run: %
	@$<

-include $(UNIT_DAEMON:.o=.d) $(UNIT_CLIENT:.o=.d) $(UNIT_TESTS:=.d)
