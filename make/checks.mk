# The CPU tests in other builds, and gpuk as a new user meets it. `make deps CHECKS=1` installs what
# these and `make lint` need.
CHECK_PACKAGES += clang g++ git libclang-rt-dev python3-numpy qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
PACKAGES += $(if $(CHECKS),$(CHECK_PACKAGES))
LIBRARY_SUITES = core network survival metrics bce aggregate
CPU_TEST = $(MAKE) test CUDA=0 BUILD=$(BUILD)/$@ TEST_FLAGS="--filter '*/!(*huge*|*_cuda)'"

.PHONY: sanitize test-threads test-aarch64 coverage test-release
# gcc takes seven times as long to instrument the library.
sanitize:
	+$(CPU_TEST) ONLY='$(or $(ONLY),$(LIBRARY_SUITES) cli)' \
		CC=clang CFLAGS='-O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'

test-threads:
	+$(CPU_TEST) ONLY=core STANDIN=1 TEST_FLAGS=huge RUN='setarch -R' \
		CC=clang CFLAGS='-O0 -g1 -fsanitize=thread'

# These are slow only under the emulator, so the other QUICK=1 builds keep them.
QUICK_SKIPS = $(if $(filter 1,$(QUICK)),survive concurrent memory_limit fit_recovers odd_shapes many_sources)
test-aarch64:
	+$(CPU_TEST) ONLY='$(LIBRARY_SUITES)' STANDIN=1 CC=aarch64-linux-gnu-gcc LDFLAGS=-static \
		RUN='GPUK_EMULATOR=qemu-aarch64 qemu-aarch64' TEST_FLAGS='huge $(QUICK_SKIPS)'

# The share of the library's CPU lines that its tests run. Under 95% fails.
coverage:
	find $(BUILD)/$@ -name '*.gcda' -delete 2>/dev/null; true
	+$(CPU_TEST) ONLY='$(LIBRARY_SUITES)' CFLAGS='-O0 --coverage'
	gcov -n -o $(BUILD)/$@/obj src/gpuk.h | awk -F '[:% ]+' '/^Lines/ {share = $$3; lines = $$5} \
		END {print "line coverage: " share "% of " lines; exit share < 95}'

RELEASE_TESTS = $(filter-out run,$(basename $(notdir $(wildcard tests/release/*.sh))))
test-release: $(RELEASE_TESTS:%=release-%)
release-docs release-python: all
release-%: FORCE
	@GPUK_BUILD=$(abspath $(BUILD)) bash tests/release/run.sh $*
