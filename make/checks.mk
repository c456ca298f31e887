# The CPU tests in other builds, and gpuk as a new user meets it. `make deps CHECKS=1` installs what
# these and `make lint` need.
CHECK_PACKAGES += clang g++ git libclang-rt-dev python3-numpy qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
	cmake lld llvm gcc-mingw-w64-x86-64
PACKAGES += $(if $(CHECKS),$(CHECK_PACKAGES))
LIBRARY_SUITES = core network survival metrics bce aggregate
CPU_TEST = $(MAKE) test CUDA=0 QUICK=$(QUICK) HEADERS=src BUILD=$(BUILD)/$@ TEST_FLAGS="--filter '*/!(*huge*|*_cuda)'"

.PHONY: sanitize test-threads test-aarch64 coverage test-release
# One optimised copy of each loop takes the least time to build and run. gcc instruments it far more slowly.
sanitize:
	+$(CPU_TEST) ONLY='$(or $(ONLY),$(LIBRARY_SUITES) cli)' \
		CC=clang CFLAGS='-O1 -g1 -march=native -DGPUK_NO_DISPATCH -fsanitize=address,undefined -fno-sanitize-recover=all'

test-threads:
	+$(CPU_TEST) ONLY=core STANDIN=1 TEST_FLAGS=huge RUN='setarch -R' \
		CC=clang CFLAGS='-O0 -g1 -DGPUK_NO_DISPATCH -fsanitize=thread'

# Words in the names of tests that are slow only under the emulator, or that compare instruction sets,
# of which aarch64 has one. The other QUICK=1 builds keep them.
QUICK_SKIPS = $(if $(filter 1,$(QUICK)),survive concurrent memory_limit fit_recovers odd_shapes many_sources \
	instruction_set no_setting however_it_runs calibrated least_limit every_failure flex200 300_bins slow \
	for_any_shape random_regression random_confusion threads_give spoil_only)
test-aarch64:
	+$(CPU_TEST) ONLY='$(LIBRARY_SUITES)' STANDIN=1 CC=aarch64-linux-gnu-gcc LDFLAGS=-static \
		CPPFLAGS=-DGPUK_NO_DISPATCH \
		RUN='GPUK_EMULATOR=qemu-aarch64 qemu-aarch64' TEST_FLAGS='huge $(QUICK_SKIPS)'

# The share of the library's CPU lines that its tests run. Under 95% fails.
coverage:
	find $(BUILD)/$@ -name '*.gcda' -delete 2>/dev/null; true
	+$(CPU_TEST) ONLY='$(LIBRARY_SUITES)' CFLAGS='-O0 --coverage'
	gcov -n -o $(BUILD)/$@/obj src/gpuk.h | awk -F '[:% ]+' '/^Lines/ {share = $$3; lines = $$5} \
		END {print "line coverage: " share "% of " lines; exit share < 95}'

RELEASE_TESTS = $(filter-out run,$(basename $(notdir $(wildcard tests/release/*.sh))))
test-release: $(RELEASE_TESTS:%=release-%)
release-docs release-python release-vendor release-wheel: all
release-%: FORCE
	@GPUK_BUILD=$(abspath $(BUILD)) CUDA_LIB=$(CUDA_LIB) CUDA_INCLUDE=$(CUDA_INCLUDE) bash tests/release/run.sh $*

# What .ci/run runs. One make keeps every core busy, so the long chains go first and the many short
# jobs last. `test` runs in full, and the others as under QUICK=1.
.PHONY: ci
QUICK_CHECKS = sanitize test-aarch64 test-mpi test-release test-threads lint
ci: $(LIBRARY) sanitize all test $(QUICK_CHECKS)
ifneq ($(filter ci,$(MAKECMDGOALS)),)
$(QUICK_CHECKS): QUICK = 1
PYTHON = $(VENV)/bin/python
python release-wheel: $$(VENV)/ready
endif
