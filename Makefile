EXTENSION = hudimerge
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" hudimerge.control)

SOURCES := $(sort $(wildcard src/*.c src/*/*.c))
HEADER_FILES := $(sort $(wildcard src/*.h src/*/*.h))

MODULE_big = hudimerge
OBJS = $(SOURCES:.c=.o)
DATA_built = hudimerge--$(EXTVERSION).sql
PG_CPPFLAGS = -Isrc -idirafter src/fallback
EXTRA_CLEAN = compile_commands.json

REGRESS = $(patsubst sql/%.sql,%,$(sort $(wildcard sql/*.sql)))
REGRESS_OPTS = --load-extension=hudimerge
ISOLATION = $(patsubst test/isolation/specs/%.spec,%,$(sort $(wildcard test/isolation/specs/*.spec)))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=hudimerge

PG_CONFIG ?= pg_config
# Nothing here gains from JIT inlining, and the bitcode would need clang.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# PGXS names the compiler that built PostgreSQL, which a binary distribution may not bring along.
# The system's may be older, so it is given only the warnings that it knows.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
UNKNOWN_WARNINGS := $(foreach flag,$(filter -W%,$(CFLAGS)), \
	$(shell $(CC) -Werror -Wall $(flag) -fsyntax-only -x c /dev/null 2>/dev/null || echo $(flag)))
override CFLAGS := $(filter-out $(UNKNOWN_WARNINGS),$(CFLAGS))
endif

$(OBJS): $(HEADER_FILES)

$(DATA_built): $(sort $(wildcard src/install/*.sql))
	cat $^ > $@

# Developer targets

PYTHON_FOR_LINT = /usr/bin/python3
C_FILES = $(SOURCES) $(HEADER_FILES) $(wildcard test/*/*.[ch])
SHELL_FILES = .ci/run bench/run scripts/demo scripts/test $(wildcard scripts/lib/*.sh)
# PostgreSQL's headers count as the system's, so that findings inside them are not reported.
CLANG_FLAGS = -isystem $(includedir_server) $(filter-out -I$(includedir_server),$(CPPFLAGS)) \
	-Wall -fno-strict-aliasing -fwrapv
TIDY_TARGETS = $(addprefix tidy/,$(SOURCES))

.PHONY: help format lint lint-format lint-shell lint-python $(TIDY_TARGETS)

help:
	@echo 'make                        build the extension for PG_CONFIG'
	@echo 'make install                install it into that PostgreSQL'
	@echo 'make installcheck           run the regression and isolation tests on a running server'
	@echo 'make format                 reformat the C code'
	@echo 'make lint                   check the format and run all linters (takes -j)'
	@echo 'make compile_commands.json  write the compilation database for clangd'
	@echo 'scripts/demo                run the tour, or a file of SQL, in a throwaway cluster'
	@echo 'scripts/test                run all tests in a throwaway cluster'
	@echo 'bench/run                   run the benchmark in a throwaway cluster'

format:
	clang-format -i $(C_FILES)

lint: lint-format lint-shell lint-python $(TIDY_TARGETS)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

lint-python:
	$(PYTHON_FOR_LINT) -m flake8 bench test
	$(PYTHON_FOR_LINT) -m mypy --strict --cache-dir=/dev/null bench

$(TIDY_TARGETS): tidy/%:
	clang-tidy --quiet $* -- $(CLANG_FLAGS) -fno-caret-diagnostics

compile_commands.json: Makefile $(SOURCES)
	@separator='['; for file in $(SOURCES); do \
		printf '%s\n{"directory": "%s", "file": "%s", "command": "cc %s -c %s"}' \
			"$$separator" "$$PWD" $$file '$(CLANG_FLAGS)' $$file; \
		separator=,; \
	done > $@; printf '\n]\n' >> $@
