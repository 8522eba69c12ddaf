# Tests in QEMU guests: other kernels, and arm64 with an emulated PMU. See docs/counters.md.

.PHONY: test-vm
test-vm:
	@packaging/install-deps build vm
	@$(MAKE) $(IN_PARALLEL) all
	@BUILD=$(BUILD) LIBRARIES="$(DAEMON_LIBS) $(CLIENT_LIBS)" PYTHONPATH=tests/e2e \
		/usr/bin/python3 -B -m pytest tests/vm $(PYTEST_FLAGS)
