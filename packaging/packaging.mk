# `make install`, `make uninstall`, `make deb` and `make dist`. docs/service.md describes them.

LIBDIR ?= $(PREFIX)/lib
UNITDIR ?= $(PREFIX)/lib/systemd/system
SHARE := $(PREFIX)/share
ZSHDIR ?= $(SHARE)/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

UNITS := $(patsubst packaging/systemd/%.in,%,$(wildcard packaging/systemd/*.in))

# SOURCE:DESTINATION
PROGRAMS := $(BUILD)/perfd:$(PREFIX)/sbin/perfd $(BUILD)/perfctl:$(PREFIX)/bin/perfctl
into = $(foreach file,$(2),$(file):$(1)/$(notdir $(file)))
DATA := $(BUILD)/libperfmark.so:$(LIBDIR)/libperfmark.so \
	include/perfmark.h:$(PREFIX)/include/perfmark.h \
	packaging/systemd/sysusers.conf:$(PREFIX)/lib/sysusers.d/perfd.conf \
	$(foreach page,$(MAN_PAGES),$(call into,$(SHARE)/man/man$(subst .,,$(suffix $(page))),$(page))) \
	$(foreach file,$(wildcard packaging/completions/*.bash), \
		$(file):$(SHARE)/bash-completion/completions/$(basename $(notdir $(file)))) \
	$(call into,$(ZSHDIR),$(wildcard packaging/completions/_*)) \
	$(call into,$(SHARE)/perfd,$(wildcard packaging/monitoring/perfd-*)) \
	$(call into,$(SHARE)/doc/perfd,README.md packaging/debian/copyright) \
	$(call into,$(SHARE)/doc/perfd/docs,$(wildcard docs/*.md)) \
	$(call into,$(SHARE)/doc/perfd/examples,packaging/perfd.conf)

source_of = $(firstword $(subst :, ,$(1)))
destination_of = $(DESTDIR)$(lastword $(subst :, ,$(1)))
define install_file
	install -D -m $(1) $(call source_of,$(2)) "$(call destination_of,$(2))"

endef

# perfd reads /etc/perfd wherever it lies. An installation under any other prefix than the two
# that systemd searches writes nothing outside that prefix.
SYSTEM_WIDE := $(filter /usr /usr/local,$(PREFIX:/=))
CONFIG := $(DESTDIR)/etc/perfd

.PHONY: install uninstall deb dist

install: all man
	$(foreach pair,$(PROGRAMS),$(call install_file,755,$(pair)))
	$(foreach pair,$(DATA),$(call install_file,644,$(pair)))
	install -d "$(DESTDIR)$(UNITDIR)"
	for unit in $(UNITS); do \
		sed 's|@PREFIX@|$(PREFIX)|' packaging/systemd/$$unit.in > "$(DESTDIR)$(UNITDIR)/$$unit" && \
			chmod 644 "$(DESTDIR)$(UNITDIR)/$$unit" || exit; \
	done
ifneq ($(SYSTEM_WIDE),)
	install -d "$(CONFIG)/conf.d"
	test -e "$(CONFIG)/perfd.conf" || install -m 644 packaging/perfd.conf "$(CONFIG)"
ifeq ($(DESTDIR),)
	ldconfig
	@echo "To run the service: systemd-sysusers && systemctl enable --now perfd"
endif
endif

# Configuration that the operator has changed or added stays.
uninstall:
	rm -f $(foreach pair,$(PROGRAMS) $(DATA),"$(call destination_of,$(pair))") \
		$(foreach unit,$(UNITS),"$(DESTDIR)$(UNITDIR)/$(unit)")
	$(if $(SYSTEM_WIDE),! cmp -s packaging/perfd.conf "$(CONFIG)/perfd.conf" || \
		rm "$(CONFIG)/perfd.conf")
	for directory in $(if $(SYSTEM_WIDE),"$(CONFIG)") "$(DESTDIR)$(SHARE)/perfd" \
		"$(DESTDIR)$(SHARE)/doc/perfd"; do \
		test ! -d "$$directory" || find "$$directory" -type d -empty -delete || exit; \
	done

deb: all man
	@packaging/build-deb $(BUILD) $(MACHINE)

DIST_MACHINES ?= x86_64 aarch64

dist:
	@packaging/install-deps build $(DIST_MACHINES:%=dist-%)
	+@for machine in $(DIST_MACHINES); do packaging/build-dist $(BUILD) $$machine || exit; done
