# gpuk. `make` builds the tool and the examples into build/; README.md lists the other targets.
BUILD ?= build
CFLAGS ?= -O2
NVCC ?= nvcc
CUDA ?= $(if $(shell command -v $(NVCC)),1,0)
# Machine code for each of these, and PTX of the last one for later cards.
CUDA_ARCHS ?= 75 80 90
# Where the joined headers are written and read.
JOINED ?= .

WARNINGS = -Wall -Wextra
COMPILE = $(CC) -std=c99 -D_GNU_SOURCE $(WARNINGS) $(CFLAGS) $(CPPFLAGS) -pthread -MMD -MP
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread
LIBRARY = $(BUILD)/libgpuk.a
LIBS = $(LIBRARY) -lm

ifneq ($(and $(filter deps,$(MAKECMDGOALS)),$(filter-out deps,$(MAKECMDGOALS))),)
# The other goals must see what `deps` installs, so they get a make of their own.
.PHONY: $(MAKECMDGOALS)
$(filter-out deps,$(MAKECMDGOALS)): deps
	@:
deps:
	@$(MAKE) --no-print-directory deps
	@$(MAKE) --no-print-directory $(filter-out deps,$(MAKECMDGOALS))
else

.PHONY: all demo join clean FORCE
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:
all:

ifeq ($(CUDA),1)
CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
GENCODE = $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
NVCCFLAGS ?= -O2
CUDA_LIBS = -L$(CUDA_HOME)/lib64 -lcudart_static -lstdc++ -ldl -lrt
CUDA_OBJECTS = $(patsubst %.cu,$(BUILD)/obj/%.o,$(wildcard cuda/*.cu))
COMPILE += -DWITH_CUDA -isystem $(CUDA_HOME)/include
CUDA_SWITCHES = -DGPUK_NETWORK_CUDA -DGPUK_SURVIVAL_CUDA
LIBS += $(CUDA_LIBS)
endif

# Objects are rebuilt when the flags change.
FLAGS = $(BUILD)/flags
$(FLAGS): FORCE
	@mkdir -p $(@D)
	@echo '$(FLAG_TEXT)' | cmp -s - $@ || echo '$(FLAG_TEXT)' > $@
FLAG_TEXT := $(COMPILE) $(GENCODE) $(NVCCFLAGS)
FORCE:

# The library is built from src/, so that errors and debuggers point there.
$(BUILD)/obj/gpuk.o: src/gpuk.h $(FLAGS)
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -Isrc -DGPUK_IMPLEMENTATION $(CUDA_SWITCHES) -x c -c $< -o $@

# Each set leaves the other families out, which halves its compile time.
FAMILIES = $(patsubst src/%/kernels.cuh,%,$(wildcard src/*/kernels.cuh))
family_of = $(subst bayesian_blocks,network,$(patsubst gpuk_%,%,$(notdir $(1))))
only = $(addprefix -DGPUK_NO_,$(shell echo $(filter-out $(1),$(FAMILIES)) | tr a-z A-Z))
$(BUILD)/obj/%.o: %.cu $(FLAGS)
	@mkdir -p $(@D)
	$(NVCC) -std=c++17 $(NVCCFLAGS) $(GENCODE) --threads 0 -Xcompiler -fPIC,-Wall,-Wextra -MMD -MP -Isrc \
		$(if $(filter cuda/%,$<),$(call only,$(call family_of,$*))) -c $< -o $@

$(LIBRARY): $(BUILD)/obj/gpuk.o $(CUDA_OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c $(FLAGS)
	@mkdir -p $(@D)
	$(COMPILE) -Isrc $(EXTRA_CFLAGS) -c $< -o $@

# An example is one file that includes the joined header, as a user's program would. It
# names the kernel sets that it links in SETS. With GPUK_STATIC only what it calls is compiled.
SET_OBJECTS = $(filter $(CUDA_OBJECTS),$(SETS:%=$(BUILD)/obj/cuda/gpuk_%.o))
$(BUILD)/examples/%: examples/%.c $(JOINED)/gpuk.h $$(SET_OBJECTS) $(FLAGS)
	@mkdir -p $(@D)
	$(COMPILE) -I$(JOINED) -DGPUK_STATIC $(EXTRA_CFLAGS) $(LDFLAGS) $< $(filter %.o,$^) $(if $(SETS),$(CUDA_LIBS)) $(EXTRA_LIBS) -lm -o $@

join:
	@mkdir -p $(JOINED)
	for header in gpuk.h gpuk_kernels.cuh; do \
		awk -v umbrella=$$header -f tools/join.awk > $(JOINED)/$$header || exit; done

clean:
	rm -rf $(BUILD)

# Each part adds its programs to `all`, and its needs to PACKAGES.
include $(sort $(wildcard make/*.mk))
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
endif
