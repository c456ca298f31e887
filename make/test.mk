# The tests: one Criterion program for each folder of tests/, and pytest.
DATA ?= ../shared/data
REQUIRE_GPU ?= 0
QUICK ?= 0
TEST_ENVIRONMENT = GPUK_DATA=$(abspath $(DATA)) GPUK_BUILD=$(abspath $(BUILD)) REQUIRE_GPU=$(REQUIRE_GPU) \
	GPUK_QUICK=$(QUICK)

TEST_FOLDERS = $(sort $(dir $(wildcard tests/*/test_*.c)))
CHOSEN = $(or $(ONLY),$(TEST_FOLDERS:tests/%/=%) python)
SUITES = $(filter-out python,$(CHOSEN))

ifdef CRITERION_PREFIX
CRITERION_CFLAGS = -isystem $(CRITERION_PREFIX)/include
CRITERION_LIBS = -L$(CRITERION_PREFIX)/lib -Wl,-rpath,$(abspath $(CRITERION_PREFIX))/lib
ifndef MACOS
# With this, Criterion's own libraries are looked for in that folder too.
CRITERION_LIBS += -Wl,--disable-new-dtags
endif
endif

# STANDIN=1 does without Criterion, which cannot run under an emulator or ThreadSanitizer.
ifdef STANDIN
CRITERION_CFLAGS = -Itests/standin
RUNNER = tests/standin/main.c
else
RUNNER = tests/report.c
TEST_LIBS = $(CRITERION_LIBS) -lcriterion
endif

# The harness makes these calls fail.
WRAPPED = pthread_create cudaMalloc cudaFree cudaDeviceGetAttribute cudaGetDevice cudaSetDevice \
	cudaMemGetInfo cudaStreamSynchronize cudaPointerGetAttributes cudaHostRegister
ifndef MACOS
TEST_LIBS += $(WRAPPED:%=-Xlinker --wrap=%)
endif

# A suite is its folder, its oracles and the harness. The second expansion lets a rule's
# prerequisites use $$*, which is the suite's name.
suite_sources = $(wildcard tests/$(1)/*.c tests/oracle/$(1)*.c) tests/harness.c $(RUNNER)
suite_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call suite_sources,$(1)))
$(BUILD)/obj/tests/%.o: EXTRA_CFLAGS += -std=gnu11 -Itests $(CRITERION_CFLAGS)
.SECONDEXPANSION:
$(BUILD)/tests/%: $$(call suite_objects,$$*) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(LIBRARY) $(LIBS) $(EXTRA_LIBS) $(TEST_LIBS) -o $@

# What else each suite links, and after the | what it runs.
$(BUILD)/tests/survival: | $(BUILD)/examples/survival_jets $(BUILD)/examples/survival_fit
$(BUILD)/tests/metrics: | $(BUILD)/examples/metrics
$(BUILD)/tests/metrics_portable: $(BUILD)/obj/tests/oracle/metrics.o $(BUILD)/obj/tests/metrics/checks.o \
	$(BUILD)/obj/metal_stand_in.o | shaders-are-current

READER_OBJECTS = $(filter $(BUILD)/obj/cli/read/% $(BUILD)/obj/tables/%,$(CLI_OBJECTS)) \
	$(addprefix $(BUILD)/obj/cli/,write/digits.o support/host.o support/support.o support/workers.o)
$(BUILD)/tests/cli: $(READER_OBJECTS) | $(TOOL) $(MANUAL)
$(BUILD)/tests/cli: EXTRA_LIBS = $(CLI_LIBS)
$(BUILD)/obj/tests/cli/%.o: EXTRA_CFLAGS += -std=gnu11 -Itests $(CRITERION_CFLAGS) $(CLI_CFLAGS)
$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/cli/*.c)): $(SETTINGS)/CLI_CFLAGS

.PHONY: test test-programs test-mpi
# The second expansion comes too late for the : in a benchmark's name to be read as a rule's.
test-programs: $$(addprefix $(BUILD)/tests/,$$(SUITES))

# Only a run that must be complete fails for want of pytest.
ifneq ($(filter python,$(CHOSEN)),)
test-programs: python $(TOOL)
RUN_PYTEST = echo '== python'; \
	if $(PYTHON) -c 'import pandas, pytest' 2>/dev/null; then \
		$(TEST_ENVIRONMENT) $(PYTHON) -m pytest $(PYTEST_FLAGS) || failed=1; \
	else \
		echo 'skipped: $(PYTHON) lacks pandas or pytest; run make deps'; \
		if [ $(REQUIRE_GPU) = 1 ] || [ -n "$$CI" ]; then failed=1; fi; \
	fi;
endif

## test: run the tests, on the GPU too if there is one; ONLY=network runs one suite
test: test-programs
	@failed=0; \
	for suite in $(SUITES); do \
		echo "== $$suite"; \
		$(TEST_ENVIRONMENT) $(RUN) $(BUILD)/tests/$$suite $(TEST_FLAGS) || failed=1; \
	done; \
	$(RUN_PYTEST) exit $$failed

## test-mpi: compare the tool on 1, 2 and 3 ranks with one process
test-mpi: $(BUILD)/tests/cli $(MPI_TOOL)
	$(TEST_ENVIRONMENT) GPUK_MPI=1 $< --jobs 1 --filter 'ranks/*'
