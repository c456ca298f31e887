# The aggregation example.
all: $(BUILD)/examples/aggregate
