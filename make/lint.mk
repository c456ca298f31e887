# `make format` lays the code out; `make lint` checks layout, types, clang-tidy and the joined files.
CHECK_PACKAGES += clang clang-format clang-tidy python3-venv
SOURCE_FOLDERS = $(wildcard src cuda cli examples tests bench)
CODE = $(shell find $(SOURCE_FOLDERS) -name '*.[chm]' -o -name '*.cu' -o -name '*.cuh')
# Parts add what their files need to LINT_FLAGS, and to LINT_SKIP the files that need what is absent.
LINTED = $(filter-out $(LINT_SKIP),$(filter %.c,$(CODE)))
LINT_FLAGS += -D_GNU_SOURCE -Isrc -Itests $(filter -DWITH_CUDA,$(COMPILE)) $(if $(CUDA_HOME),-isystem $(CUDA_HOME)/include)
STRICT = -std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -fsyntax-only

.PHONY: format lint lint-python lint-format lint-types lint-joined lint-library lint-programs
format:
	clang-format -i $(CODE)

lint: lint-python lint-format lint-types lint-joined lint-library lint-programs

PYTHON_CODE = $(shell find bench examples tools -name '*.py')
$(BUILD)/venv/bin/mypy:
	python3 -m venv $(BUILD)/venv && $(BUILD)/venv/bin/pip install -q ruff mypy numpy

lint-python: $(BUILD)/venv/bin/mypy
	$(<D)/ruff check $(PYTHON_CODE) && $(<D)/ruff format --check $(PYTHON_CODE)
	$< --strict --ignore-missing-imports $(PYTHON_CODE)

lint-format:
	clang-format --dry-run --Werror $(CODE)

lint-types:
	$(CC) $(STRICT) -Isrc -DGPUK_IMPLEMENTATION -x c src/gpuk.h
	$(CC) $(STRICT) $(LINT_FLAGS) $(filter-out tests/%,$(LINTED))

lint-joined:
	$(MAKE) join JOINED=$(BUILD)/joined
	cmp gpuk.h $(BUILD)/joined/gpuk.h && cmp gpuk_kernels.cuh $(BUILD)/joined/gpuk_kernels.cuh

lint-library:
	clang-tidy --quiet src/gpuk.h -- -x c -std=c99 -fno-caret-diagnostics -Isrc -DGPUK_IMPLEMENTATION

ANALYZER_DEPTH = $(if $(filter 1,$(QUICK)),-Xclang -analyzer-config -Xclang max-nodes=30000)
lint-programs:
	echo $(LINTED) | xargs -n 1 | xargs -P $$(nproc) -I {} clang-tidy --quiet {} -- -std=gnu11 -fno-caret-diagnostics \
		$(LINT_FLAGS) $(ANALYZER_DEPTH)
