/* Shared memory, asked for by each module for itself. */
#ifndef COORD_SHARED_H
#define COORD_SHARED_H

#include "storage/lwlock.h"

typedef struct SharedArea
{
	const char *name;
	Size (*size)(void);

	/* Finds the area with ShmemInitStruct or ShmemInitHash, and fills it in if it is new. */
	void (*attach)(const char *name);

	LWLock **lock; /* if not NULL, receives a lock that waits show under the area's name */
} SharedArea;

/* Called while the library is preloaded. */
extern void shared_register(const SharedArea *area);

/* Raises an error that says what to put in postgresql.conf, unless the library was preloaded. */
extern void shared_require_preload(void);

#endif
