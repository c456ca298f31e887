# The BCE example, and the training step in a CUDA graph, which has kernels of its own.
all: $(BUILD)/examples/bce

ifeq ($(CUDA),1)
all: $(BUILD)/examples/training_graph

$(BUILD)/examples/training_graph: examples/training_graph.cu $(FLAGS) \
		$(patsubst %,$(BUILD)/obj/cuda/gpuk_%.o,bce metrics aggregate)
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 $(NVCCFLAGS) $(GENCODE) -I$(HEADERS) $< $(filter %.o,$^) -o $@
endif
