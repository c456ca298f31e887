# The benchmark programs: one for each file of bench/.
BENCHES = $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

$(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(LIBS) $(EXTRA_LIBS) -o $@

.PHONY: bench-programs
bench-programs: $(BENCHES)

# SHARED holds the workloads and the peers, if there is such a folder. ONLY names the parts to run.
SHARED ?= $(dir $(DATA))
.PHONY: bench
bench: bench-programs python
	@PYTHONPATH=python $(PYTHON) bench/run.py $(BUILD) $(SHARED) $(ONLY)

# gpuk.network against the C calls that it makes. SIZE is genes x cells.
.PHONY: bench-python
bench-python: python
	@PYTHONPATH=python $(PYTHON) bench/python_network.py $(SIZE)
