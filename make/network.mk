# The network examples and the demo.
all: $(BUILD)/examples/pidc

demo: $(BUILD)/pasted/pidc
	@$<

$(BUILD)/bench/network_check: $(BUILD)/obj/tests/oracle/network.o
