# SPDX-License-Identifier: GPL-2.0-only
# The tests of the arm64 build, which run in a guest.
ARM64_KERNELS := 6.1 6.12-16k
ARM64_MAKE = $(MAKE) ARCH=arm64 $(if $(filter arm64,$(ARCH)),,OUT=$(OUT)/arm64)

.PHONY: test-arm64 arm64-needs arm64-tests lint-arm64
test-arm64: ## Run the accuracy and safety tests on arm64, in guests with 4 KB and 16 KB pages
	@scripts/packages install build test arm64
	@$(MAKE) $(PARALLEL) all
	+@$(ARM64_MAKE) $(PARALLEL) arm64-needs GUEST_KERNELS="$(ARM64_KERNELS)"
	+@$(ARM64_MAKE) arm64-tests

# Other makefiles add to this what the tests in tests/matrix/arm64 need.
arm64-needs: all guest $(OUT)/tests/dump_traces
arm64-needs: $(RELEASE)/tests/unit/test_replay $(RELEASE)/tests/unit/test_polled

# tests/test_arm64.py replays a few scenes in make test.
.PHONY: arm64-replay arm64-replay-needs
test-needs: arm64-replay
arm64-replay:
	@scripts/packages install arm64
	+@$(ARM64_MAKE) arm64-replay-needs GUEST_KERNELS=$(firstword $(ARM64_KERNELS))
arm64-replay-needs: guest-kernels $(RELEASE)/tests/unit/test_replay

# clang-tidy reads the files for arm64 as the cross compiler does. The rest it has read already.
ARM64_LINT = $(strip $(foreach file,$(filter %.c,$(LINT_C)),$(if $(findstring /arch/arm64,$(file)),$(file))))
lint-checks: $(if $(filter arm64,$(ARCH)),,lint-arm64)
lint-arm64:
	@$(if $(ARM64_LINT),scripts/packages install cross)
	+@$(if $(ARM64_LINT),$(ARM64_MAKE) $(ARM64_LINT:%=tidy/%))

arm64-tests: TESTS ?= tests/guest tests/matrix/arm64
# Debian has no Tarantool for arm64.
arm64-tests:
	@$(call PYTEST,GUEST_KERNELS="$(ARM64_KERNELS)",--deselect guest/test_dump.py::test_the_module_copies_tarantools_running_fiber)
