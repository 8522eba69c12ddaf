# Builds perfd, perfctl and libperfmark.so. Tests and checks are in tests/tests.mk, and
# installation is in packaging/packaging.mk.

BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-format-truncation $(if $(WERROR),-Werror)
COMMON_FLAGS := -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS)
DAEMON_FLAGS := $(COMMON_FLAGS) -Idaemon -isystem $(BUILD)/generated -pthread
CLIENT_FLAGS := $(COMMON_FLAGS) -Iclient -Idaemon
DAEMON_LIBS := -lbpf -lelf -lz -lsystemd -ljansson -linih -lZydis -liberty -lpfm -lsqlite3 -lm -pthread
CLIENT_LIBS := -ljansson -lmicrohttpd -ldw -lelf -lzstd -liberty -lz -lm

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Iinclude -Ibpf -Wall $(if $(WERROR),-Werror) \
	-D__TARGET_ARCH_$(if $(filter aarch64%,$(MACHINE)),arm64,x86) \
	$(foreach triple,$(shell $(CC) -print-multiarch 2>/dev/null), \
		-idirafter /usr/include/$(triple) -idirafter /usr/$(triple)/include)

DAEMON_SOURCES := $(sort $(shell find daemon -name '*.c'))
LIB_SOURCES := $(filter daemon/lib/%,$(DAEMON_SOURCES))
CLIENT_SOURCES := $(filter-out client/bindings/%,$(wildcard client/*.c client/*/*.c))
DAEMON_OBJECTS := $(DAEMON_SOURCES:%.c=$(BUILD)/obj/%.o)
CLIENT_OBJECTS := $(CLIENT_SOURCES:%.c=$(BUILD)/obj/%.o)
SKELETON := $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c))
INTERFACE := $(BUILD)/generated/interface.inc
TIDY := $(BUILD)/tidy$(if $(BRIEF),-brief)
MAN_PAGES := $(patsubst packaging/man/%.scd,$(BUILD)/man/%,$(wildcard packaging/man/*.scd))

# Recipes print one short line each; V=1 shows the commands.
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $@;) mkdir -p $(@D);

.PHONY: all man deps demo clean
.DELETE_ON_ERROR:

all: $(BUILD)/perfd $(BUILD)/perfctl $(BUILD)/libperfmark.so

# The link maps are what the licence notice is tested against.
$(BUILD)/perfd: $(DAEMON_OBJECTS)
	$(call say,LD) $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-Map=$@.map -o $@ $^ $(DAEMON_LIBS) $(LDLIBS)

# An archive, so that perfctl takes only what it uses.
$(BUILD)/obj/lib.a: $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/perfctl: $(CLIENT_OBJECTS) $(BUILD)/obj/lib.a
	$(call say,LD) $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-Map=$@.map -o $@ $^ $(CLIENT_LIBS) $(LDLIBS)

$(BUILD)/libperfmark.so: client/bindings/c/libperfmark.c include/perfmark.h
	$(call say,LD) $(CC) $(COMMON_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC \
		-Wl,-soname,libperfmark.so -o $@ $<

$(BUILD)/obj/daemon/%.o: daemon/%.c
	$(call say,CC) $(CC) $(DAEMON_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/obj/client/%.o: client/%.c
	$(call say,CC) $(CC) $(CLIENT_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(filter $(BUILD)/obj/daemon/kernel/%,$(DAEMON_OBJECTS)): | $(SKELETON)
$(BUILD)/obj/daemon/api/service.o: $(INTERFACE)

# The compiler does not list what the assembler embeds.
$(foreach way,obj asan fuzz,$(BUILD)/$(way)/client/html/page.o $(BUILD)/$(way)/client/profile/flame.o): \
	$(wildcard client/*/*.css client/*/*.js)

$(BUILD)/obj/perfd.bpf.o: BPF_FLAGS += $(addprefix -include ,$(wildcard bpf/*/probes.h))
$(BUILD)/obj/%.bpf.o: bpf/%.bpf.c $(wildcard bpf/*.h bpf/*/*.h include/perfd/*.h)
	$(call say,BPF) $(CLANG) $(BPF_FLAGS) -c -o $@.full $< && $(BPFTOOL) gen object $@ $@.full

$(SKELETON): $(BUILD)/generated/%.skel.h: $(BUILD)/obj/%.bpf.o
	$(call say,SKEL) $(BPFTOOL) gen skeleton $< name $*_bpf > $@

$(INTERFACE): include/perfd/io.perfd.varlink
	$(call say,TEXT) od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

man: $(MAN_PAGES)

$(BUILD)/man/%: packaging/man/%.scd
	$(call say,MAN) scdoc < $< > $@

deps:
	@packaging/install-deps build

demo:
	@packaging/install-deps build demo
	@$(MAKE) --no-print-directory all
	@BUILD=$(BUILD) docs/demo/run

clean:
	rm -rf $(BUILD)

include client/bindings/bindings.mk
include packaging/packaging.mk
include tests/tests.mk
include tests/package/package.mk
include tests/distros/distros.mk
-include $(DAEMON_OBJECTS:.o=.d) $(CLIENT_OBJECTS:.o=.d)
