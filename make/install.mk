# Installing, the source tarball, and .cu files for vendoring.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define GPUK_VERSION "\(.*\)"/\1/p' src/core/api.h)
SONAME = libgpuk.so.$(firstword $(subst ., ,$(VERSION)))
ROOT = $(DESTDIR)$(PREFIX)
INSTALLED = bin/gpuk-pidc share/man/man1/gpuk-pidc.1 include/gpuk.h include/gpuk_kernels.cuh \
	lib/libgpuk.a lib/libgpuk.so lib/$(SONAME) lib/pkgconfig/gpuk.pc

.PHONY: install uninstall dist cuda-file
all: $(BUILD)/libgpuk.so

# It holds the CUDA runtime, so it loads on a machine without CUDA.
$(BUILD)/libgpuk.so: $(BUILD)/obj/gpuk.o $(CUDA_OBJECTS)
	echo '{ global: gpuk_*; local: *; };' > $(BUILD)/exports
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(BUILD)/exports $^ $(CUDA_LIBS) -lm -o $@
	ln -sf libgpuk.so $(BUILD)/$(SONAME)

install: $(BUILD)/gpuk-pidc $(LIBRARY) $(BUILD)/libgpuk.so
	for folder in $(sort $(dir $(INSTALLED))); do install -d "$(ROOT)/$$folder" || exit; done
	install -m 755 $(BUILD)/gpuk-pidc "$(ROOT)/bin"
	install -m 644 docs/gpuk-pidc.1 "$(ROOT)/share/man/man1"
	install -m 644 gpuk.h gpuk_kernels.cuh "$(ROOT)/include"
	install -m 644 $(LIBRARY) "$(ROOT)/lib"
	install -m 755 $(BUILD)/libgpuk.so "$(ROOT)/lib/$(SONAME)"
	ln -sf $(SONAME) "$(ROOT)/lib/libgpuk.so"
	printf '%s\n' 'prefix=$(PREFIX)' '' 'Name: gpuk' 'Version: $(VERSION)' \
		'Description: GPU kernels for statistics and machine learning, with fast CPU paths' \
		'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -lgpuk' \
		'Libs.private: $(CUDA_LIBS) -lm -pthread' > "$(ROOT)/lib/pkgconfig/gpuk.pc"

uninstall:
	for file in $(INSTALLED); do rm -f "$(ROOT)/$$file"; done

DISTRIBUTED = LICENSE Makefile README.md gpuk.h gpuk_kernels.cuh .ci .clang-format .clang-tidy ruff.toml \
	bench cli cuda docs examples make src tests tools
dist:
	@mkdir -p $(BUILD)
	tar --transform 's,^,gpuk-$(VERSION)/,' --sort=name --owner=0 --group=0 --exclude=__pycache__ \
		-czf $(BUILD)/gpuk-$(VERSION).tar.gz $(DISTRIBUTED)

# `make cuda-file SET=bce TYPES="f32 f16"` writes $(OUTPUT) with those types alone.
cuda-file: OUTPUT = $(BUILD)/gpuk_$(SET).cu
cuda-file:
	@mkdir -p $(dir $(OUTPUT))
	@sh tools/cuda_file.sh '$(SET)' '$(TYPES)' > $(OUTPUT).new || { rm $(OUTPUT).new; exit 1; }
	@mv $(OUTPUT).new $(OUTPUT) && echo 'wrote $(OUTPUT)'
