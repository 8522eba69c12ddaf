# Debian 13, and the tarballs on Debian 11. See docs/testing.md.

DISTROS := $(BUILD)/distros
DEBIAN13 := tests/distros/debian13 $(DISTROS)/trixie
DISTROS_PYTEST = BUILD=$(BUILD) PYTHONPATH=tests/e2e:tests/vm:tests/package \
	/usr/bin/python3 -B -m pytest $(PYTEST_FLAGS)

.PHONY: test-distros test-debian13-core test-tarball test-debian13 test-installs

# Both build without optimisation, which would take most of their time.
test-distros:
	@packaging/install-deps build distros dist-x86_64
	@$(MAKE) $(IN_PARALLEL) --keep-going test-debian13-core test-tarball

test-debian13-core:
	@$(DEBIAN13) packaging/install-deps build core
	@$(DEBIAN13) make -s -j$(shell nproc) test-e2e BUILD=/build-quick CFLAGS=-O0 WERROR=$(WERROR) \
		PYTEST_FLAGS='-m core -k "not symbols"'

test-tarball:
	@$(MAKE) --no-print-directory dist BUILD=$(DISTROS) DIST_MACHINES=x86_64 CFLAGS=-O0
	@DIST=$(DISTROS)/dist $(DISTROS_PYTEST) tests/distros/test_tarball.py

test-debian13:
	@packaging/install-deps distros
	@$(DEBIAN13) make test WERROR=$(WERROR)

test-installs:
	@packaging/install-deps build distros vm
	@$(MAKE) $(IN_PARALLEL) dist
	@$(DEBIAN13) dpkg --add-architecture arm64
	@$(DEBIAN13) packaging/install-deps build deb deb-arm64
	@$(DEBIAN13) make -j$(shell nproc) deb
	@$(DEBIAN13) make -j$(shell nproc) deb BUILD=/build-arm64 CC=aarch64-linux-gnu-gcc
	@DIST_MACHINES="$(DIST_MACHINES)" $(DISTROS_PYTEST) tests/distros
