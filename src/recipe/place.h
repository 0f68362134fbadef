/* The places of waiters in their queues, for one query. Each queue is read once, when first asked.
 */
#ifndef COORD_PLACE_H
#define COORD_PLACE_H

#include "recipe/queue.h"

typedef struct waiters_hash Places;

/* Lives in the context. */
extern Places *places_create(MemoryContext context);

/* From 1, or 0 if it does not wait. Needs only the key, and the same snapshot at every call. */
extern int64 places_find(Places *places, const Contender *waiter, Snapshot snapshot);

#endif
