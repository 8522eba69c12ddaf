# The Debian package, in a guest with systemd as PID 1. See docs/service.md.

.PHONY: test-package
test-package:
	@packaging/install-deps build deb package
	@$(MAKE) $(IN_PARALLEL) deb
	@BUILD=$(BUILD) PYTHONPATH=tests/e2e:tests/vm \
		/usr/bin/python3 -B -m pytest $(PYTEST_FLAGS) tests/package
