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
 * Whether a caller of bounded patience should queue behind the blockers that it has just noted,
 * from index "first" of caller->blockers on.
 */
extern bool blocker_worth_queueing(const Caller *caller, int first);

/* Runs acquire, and gives it up if it waits that long for a lock. Returns whether it finished. */
extern bool blocker_queue(int patience_ms, void (*acquire)(void *argument), void *argument);

/*
 * Says that caller->blockers hold up an expiry or a forced revocation, and empties that list.
 * Terminates those that have done so for longer than coord.expiry_grace, unless they are
 * committing.
 */
extern void blocker_evict_overdue(Caller *caller);

/* The processes of this database whose present transaction has been in that list. */
extern List *blocker_pids_holding_up(void);

/* From here until the transaction ends, this process is not evicted. */
extern void blocker_begin_commit(void);

#endif
