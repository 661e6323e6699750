EXTENSION = hudimerge
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" hudimerge.control)

SOURCES := $(sort $(wildcard src/*.c src/*/*.c))
HEADER_FILES := $(sort $(wildcard src/*.h src/*/*.h))

MODULE_big = hudimerge
OBJS = $(SOURCES:.c=.o)
DATA_built = hudimerge--$(EXTVERSION).sql
DATA = $(wildcard src/update/hudimerge--*--*.sql)
PG_CPPFLAGS = -Isrc -idirafter src/fallback
EXTRA_CLEAN = compile_commands.json hudimerge-*.zip postgresql-*-hudimerge_*.deb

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

# From 16 on, PGXS hides a library's symbols.  Before that, each call between two of our own
# functions would go through the dynamic linker's table.
ifeq ($(PORTNAME)-$(MAJORVERSION),linux-15)
override CFLAGS += -fno-semantic-interposition
SHLIB_LINK += -Wl,-Bsymbolic-functions
endif

$(OBJS): $(HEADER_FILES)

$(DATA_built): $(sort $(wildcard src/install/*.sql))
	cat $^ > $@

# Packages

.PHONY: dist deb

dist:
	git archive --prefix=hudimerge-$(EXTVERSION)/ --output=hudimerge-$(EXTVERSION).zip HEAD

deb:
	+PG_CONFIG='$(PG_CONFIG)' scripts/build-deb

# Developer targets

PYTHON_FOR_LINT = /usr/bin/python3
C_FILES = $(SOURCES) $(HEADER_FILES) $(wildcard test/*/*.[ch])
SHELL_FILES = .ci/run bench/run scripts/build-deb scripts/demo \
	$(wildcard scripts/test* scripts/lib/*.sh)
# PostgreSQL's headers count as the system's, so that findings inside them are not reported.
CLANG_FLAGS = -isystem $(includedir_server) $(filter-out -I$(includedir_server),$(CPPFLAGS)) \
	-Wall -Wreserved-identifier -fno-strict-aliasing -fwrapv
TIDY_TARGETS = $(addprefix tidy/,$(SOURCES))

.PHONY: help test-citus test-clients format lint lint-format lint-shell lint-python lint-examples $(TIDY_TARGETS)

help:
	@echo 'make                        build the extension for PG_CONFIG'
	@echo 'make install                install it into that PostgreSQL'
	@echo 'make installcheck           run the regression and isolation tests on a running server'
	@echo 'make test-clients           run the examples for drivers, ORMs and PgBouncer'
	@echo 'make test-citus             run the tests on a Citus cluster, if PG_CONFIG has Citus'
	@echo 'make dist                   pack the last commit for PGXN'
	@echo 'make deb                    build a Debian package for PG_CONFIG'
	@echo 'make format                 reformat the C code'
	@echo 'make lint                   check the format and run all linters (takes -j)'
	@echo 'make compile_commands.json  write the compilation database for clangd'
	@echo 'scripts/demo                run the tour, or a file of SQL, in a throwaway cluster'
	@echo 'scripts/test                run all tests in a throwaway cluster'
	@echo 'scripts/test-packages       install from each package and from git, and run the README'
	@echo 'scripts/test-update         test ALTER EXTENSION UPDATE on the data of earlier commits'
	@echo 'bench/run                   run the benchmark in a throwaway cluster'

test-clients:
	scripts/test clients

test-citus:
	@if [ -f '$(datadir)/extension/citus.control' ]; then \
		PG_CONFIG='$(PG_CONFIG)' scripts/test citus; \
	else \
		echo 'skipped: Citus is not installed for $(PG_CONFIG)'; \
		echo 'Get Citus 13 from https://www.citusdata.com/download/, as a package or as source.'; \
	fi

format:
	clang-format -i $(C_FILES)

lint: lint-format lint-shell lint-python lint-examples $(TIDY_TARGETS)

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

lint-python:
	$(PYTHON_FOR_LINT) -m flake8 bench test
	$(PYTHON_FOR_LINT) -m mypy --strict --cache-dir=/dev/null bench

# The ORMs come without types.
lint-examples:
	$(PYTHON_FOR_LINT) -m flake8 docs/examples
	$(PYTHON_FOR_LINT) -m mypy --strict --cache-dir=/dev/null --no-site-packages \
		--ignore-missing-imports --allow-subclassing-any docs/examples
	classes=$$(mktemp -d) && trap 'rm -r "$$classes"' EXIT && \
		javac -Xlint:all -Werror -d "$$classes" docs/examples/*.java
	npx --yes oxlint@1.16.0 --deny-warnings docs/examples/node

# A ninth of the analyzer's usual budget of paths for a function, to keep CI short.
$(TIDY_TARGETS): tidy/%:
	clang-tidy --quiet $* -- $(CLANG_FLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=25000

compile_commands.json: Makefile $(SOURCES)
	@separator='['; for file in $(SOURCES); do \
		printf '%s\n{"directory": "%s", "file": "%s", "command": "cc %s -c %s"}' \
			"$$separator" "$$PWD" $$file '$(CLANG_FLAGS)' $$file; \
		separator=,; \
	done > $@; printf '\n]\n' >> $@
