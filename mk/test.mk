# Lint and tests. `make test` runs all but the slow lanes, which are `make test-deep`.

.PHONY: test test-deep unit fuzz faults case-counts lint format

JOBS ?= $(shell nproc)
TEST_WORKERS ?= $(JOBS)
# Debian's pytest belongs to Debian's Python, which need not be the first on PATH. The shell chooses,
# since make would do so before the recipe's first line has installed anything.
PYTEST ?= $$(/usr/bin/python3 -c 'import pytest' 2>/dev/null && echo /usr/bin/python3 || echo python3) -m pytest
SUBMAKE := $(MAKE) --no-print-directory -j$(JOBS)
export PMUCHECK_BUILD := $(BUILD)

# Host tests link against an archive of the payload's C, so each pulls in only what it uses.
HOST_SOURCES := $(filter-out lib/base/string.c,$(filter %.c,$(call sources_in,boot lib pmu tests/conformance)))
HOST_CFLAGS := $(COMMON_CFLAGS) -g -fshort-wchar -fno-strict-aliasing -ffunction-sections -fdata-sections \
	$(EFI_HEADERS)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 20

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))

# $(call host_programs,KIND,COMPILER,FLAGS,LIBRARIES,PROGRAMS): tests/KIND/X.c becomes $(BUILD)/KIND/X.
define host_programs
$(BUILD)/$(1)-obj/%.o: %.c mk/test.mk VERSION
	@mkdir -p $$(@D)
	$(Q)$(2) $$(HOST_CFLAGS) $(3) -MMD -MP -c $$< -o $$@

$(BUILD)/$(1)-obj/payload.a: $(patsubst %.c,$(BUILD)/$(1)-obj/%.o,$(HOST_SOURCES)) $(SOURCE_LIST)
	$(Q)rm -f $$@ && $(AR) qcs $$@ $$(filter %.o,$$^)

$(5): $(BUILD)/$(1)/%: $(BUILD)/$(1)-obj/tests/$(1)/%.o $(BUILD)/$(1)-obj/payload.a
	@mkdir -p $$(@D)
	$(Q)$(2) $(3) -Wl,--gc-sections $$(filter %.o,$$^) $$(filter %.a,$$^) $(4) -o $$@
endef
$(eval $(call host_programs,unit,$(CC),$$(SANITIZE),-lcmocka,$(UNIT_TESTS)))
$(eval $(call host_programs,fuzz,$(FUZZ_CC),$$(SANITIZE) -O1 -fsanitize=fuzzer,,$(FUZZERS)))

$(UNIT_TESTS): $(BUILD)/unit-obj/tests/unit/main.o

unit: $(UNIT_TESTS)
	$(Q)status=0; for program in $^; do $$program || status=1; done; exit $$status

fuzz: $(FUZZERS)
	$(Q)set -e; for program in $^; do mkdir -p $$program.corpus; \
		$$program -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -artifact_prefix=$$program- $$program.corpus; done

# `make faults ONLY=pebs.def` or `ONLY=fault-name` runs part of the fault matrix.
faults:
	$(PYTEST) tests/system/test_fault_matrix.py $(if $(ONLY),-k '$(ONLY)')

# Rewrites the table of how many cases each check tries on each profile.
case-counts:
	PYTHONPATH=tools /usr/bin/python3 tests/system/case_counts.py

# The tests start run.sh hundreds of times, so Python keeps its bytecode, in the build directory.
test test-deep: export PYTHONDONTWRITEBYTECODE :=
test test-deep: export PYTHONPYCACHEPREFIX := $(abspath $(BUILD))/pycache

test:
	@tools/setup.sh test
	@$(SUBMAKE) all $(BUILD)/checks.tsv $(UNIT_TESTS) lint
	@$(PYTEST) -n $(TEST_WORKERS) -m 'not deep'

test-deep:
	@tools/setup.sh deep
	@$(SUBMAKE) all $(BUILD)/checks.tsv $(FUZZERS)
	@$(PYTEST) -n $(TEST_WORKERS) -m deep

# `make lint FILES='lib/base/format.c run.sh'` checks those files alone; `make format` takes FILES too.
FILES ?= $(shell find run.sh $(wildcard .ci boot lib model pmu tests tools) -type f -not -path '*/__pycache__/*')
SCRIPTS = $(filter-out %.c %.h %.asm %.py %.def %.txt,$(FILES))
scripts_for = $(if $(SCRIPTS),$(shell awk 'FNR == 1 && /^\#!.*$(1)/ { print FILENAME } { nextfile }' $(SCRIPTS)))
C_FILES = $(filter %.c %.h,$(FILES))
SHELL_FILES = $(call scripts_for,sh$$)
PYTHON_FILES = $(filter %.py,$(FILES)) $(call scripts_for,python)
TYPED_FILES = $(filter-out tests/%,$(PYTHON_FILES))
run_on = $(if $(strip $(2)),$(Q)$(1) $(2))

# Each LLVM release formats a few constructs its own way and adds checks, so no source satisfies them all.
# One release is the judge; what another finds is shown and does not fail.
LINT_LLVM := 14
is_judge = $(findstring version $(LINT_LLVM).,$(shell $(1) --version))

.PHONY: lint-format lint-tidy lint-shell lint-python
lint: lint-format lint-shell lint-python lint-tidy
format:
	$(call run_on,clang-format -i,$(C_FILES))
lint-format:
	$(call run_on,clang-format --dry-run $(if $(call is_judge,clang-format),-Werror),$(C_FILES))
lint-shell:
	$(call run_on,shellcheck,$(SHELL_FILES))
lint-python:
	$(call run_on,flake8,$(PYTHON_FILES))
	$(call run_on,mypy,$(TYPED_FILES))
lint-tidy: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(FILES)))

# A stamp for each file, so that clang-tidy looks only at what has changed.
TIDY_FLAGS = $(if $(filter tests/unit/% tests/fuzz/% $(filter-out tools/bench/%,$(filter tools/%,$<)),$<),$(HOST_CFLAGS),--target=x86_64-linux-gnu $(EFI_CFLAGS))
$(BUILD)/tidy/%.ok: % .clang-tidy
	@mkdir -p $(@D)
	$(Q)$(CC) $(HOST_CFLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@ 2>&1 || { cat $@; ! clang-tidy --version | grep -qF 'version $(LINT_LLVM).'; }
