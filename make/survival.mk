# The survival examples, which its tests run.
SURVIVAL_EXAMPLES = $(BUILD)/examples/survival_jets $(BUILD)/examples/survival_fit
all: $(SURVIVAL_EXAMPLES)

$(BUILD)/tests/survival: | $(SURVIVAL_EXAMPLES)
