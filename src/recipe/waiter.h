/*
 * Who answers for a place in a queue while its owner sleeps on it.
 *
 * A sleeper that gives up must leave the queue, or its session would later hold a lock that nobody
 * knows of. One that cannot do so itself (its process is ending, or an open transaction has the
 * lock's node) leaves that to the worker. For this each sleeper has a slot in shared memory.
 *
 * Invariants:
 * - A slot is taken before the place commits, and freed only after the place is gone or its token
 *	 is about to be returned.
 * - A later request by the same holder claims the slot, and relieves it by committing, since its
 *	 caller then counts on the place. A request that fails leaves the slot answering for it.
 * - A remover looks at the slot with the lock's node held, and spares a claimed place. So whoever
 *	 has claimed a slot, and then locks that node and still finds the place, can keep it.
 */
#ifndef COORD_WAITER_H
#define COORD_WAITER_H

#include "recipe/queue.h"

extern void waiter_init(void);

/* Takes a slot for this process. Fails with RESULT_PAST_LIMIT. */
extern CoordResult waiter_begin(const Contender *contender);

/* Frees it. */
extern void waiter_end(void);

/*
 * Removes this process's place, and returns whether it did. If so, call waiter_end once that has
 * committed, and otherwise waiter_abandon.
 */
extern bool waiter_leave(Caller *caller, const Contender *contender);

/* Hands the slot, if there still is one, to the worker. An exit does that by itself. */
extern void waiter_abandon(void);

/* Claims the token's slots. Returns whether any sleeper, present or gone, had one. */
extern bool waiter_relieve(int64 token);

/* DUTY_LOCKS: removes abandoned places. */
extern Moment waiter_remove_abandoned(void);

#endif
