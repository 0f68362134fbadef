/*
 * Memory that lasts for one step of a long job.
 *
 * From scratch_begin to scratch_end it is the current context. After an error it goes with the
 * context that was current before.
 */
#ifndef COORD_SCRATCH_H
#define COORD_SCRATCH_H

#include "utils/memutils.h"

static inline MemoryContext
scratch_begin(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_coord scratch", ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(scratch);
	return scratch;
}

static inline void
scratch_end(MemoryContext scratch)
{
	MemoryContextSwitchTo(MemoryContextGetParent(scratch));
	MemoryContextDelete(scratch);
}

#endif
