/*
 * Transactions that are in someone's way.
 *
 * A blocker is a process together with its virtual transaction id, since a pool gives the process
 * to someone else afterwards. Each process remembers for itself since when it has met a blocker.
 */
#ifndef COORD_BLOCKER_H
#define COORD_BLOCKER_H

#include "base/caller.h"
#include "storage/proc.h"

extern void blocker_init(void);

/* Adds the transaction that proc is running to caller->blockers. */
extern void blocker_note(Caller *caller, PGPROC *proc);

/*
 * What a lock request does after it has failed without waiting and has noted its blockers, from
 * index "first" of caller->blockers on: runs acquire, which may wait, within the caller's bounded
 * patience. Returns false if acquire was not run or not finished.
 */
extern bool blocker_queue(Caller *caller, int first, void (*acquire)(void *argument),
						  void *argument);

/*
 * Says that caller->blockers hold up an expiry or a forced revocation, and empties that list.
 * Terminates those that have done so for longer than coord.expiry_grace, unless they are
 * committing.
 */
extern void blocker_evict_overdue(Caller *caller);

/* From here until the transaction ends, this process is not evicted. */
extern void blocker_begin_commit(void);

#endif
