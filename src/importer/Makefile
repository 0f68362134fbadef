# pg_coord_import is optional, so that the extension does not depend on ZooKeeper's library.
PROGRAM = pg_coord_import
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard *.c)))
PG_CPPFLAGS = -I$(libpq_srcdir)
PG_LIBS = $(libpq_pgport) -lzookeeper_mt -pthread

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server's other libraries are of no use here, and may not be installed.
LIBS := $(filter -lpgcommon -lpgport -lintl -lm,$(LIBS))

$(OBJS): $(wildcard *.h)
