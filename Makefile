EXTENSION = pg_coord
EXTVERSION = 1.0
MODULE_big = pg_coord

OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
PG_CPPFLAGS = -I$(srcdir)/src

# The install script is its numbered parts, in order.
SCRIPT_PARTS = $(sort $(wildcard sql/extension/[0-9]*.sql))
DATA_built = sql/extension/$(EXTENSION)--$(EXTVERSION).sql

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(SCRIPT_PARTS)
	cat $^ > $@
