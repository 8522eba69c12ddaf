# Tests in QEMU guests: other kernels, and arm64 with an emulated PMU. See docs/counters.md.

VM_PYTEST = BUILD=$(BUILD) LIBRARIES="$(DAEMON_LIBS) $(CLIENT_LIBS)" PYTHONPATH=tests/e2e \
	/usr/bin/python3 -B -m pytest

# BRIEF=1 tests CPU hotplug and the kernel's security settings on 6.1 only.
.PHONY: test-vm test-arm64
test-vm:
	@packaging/install-deps build vm
	@$(MAKE) $(IN_PARALLEL) test-build
	@$(VM_PYTEST) -m 'not long' $(if $(BRIEF),-k 'test_core or not 6.12') \
		$(PYTEST_FLAGS) tests/vm \
		tests/e2e/test_counters.py::test_hardware_counters_match_perf_stat

test-arm64:
	@packaging/install-deps build vm
	@$(VM_PYTEST) $(PYTEST_FLAGS) $(wildcard tests/vm/test_arm64*.py)
