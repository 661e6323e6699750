EXTENSION = hudimerge
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" hudimerge.control)

MODULE_big = hudimerge
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = hudimerge--$(EXTVERSION).sql
PG_CPPFLAGS = -Isrc

REGRESS = $(patsubst sql/%.sql,%,$(sort $(wildcard sql/*.sql)))
REGRESS_OPTS = --load-extension=hudimerge
ISOLATION = $(patsubst test/isolation/specs/%.spec,%,$(sort $(wildcard test/isolation/specs/*.spec)))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=hudimerge

PG_CONFIG ?= pg_config
# Nothing here gains from JIT inlining, and the bitcode would need clang.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(sort $(wildcard src/install/*.sql))
	cat $^ > $@
