/* What ties our state outside tables to the fate of the caller's transaction. */
#ifndef COORD_XACT_H
#define COORD_XACT_H

#include "utils/resowner.h"

typedef void (*XactHook)(Datum argument);

/* Any hook may be NULL. Only before_commit may raise an error or touch a table. */
typedef struct XactAction
{
	XactHook before_commit;
	XactHook after_commit; /* its rows are durable and visible; catalog caches may yet lag */
	XactHook on_abort;	   /* of the transaction or of the enclosing savepoint, newest first */
} XactAction;

extern void xact_init(void);

/* An argument that is a pointer must live in TopTransactionContext. */
extern void xact_defer(const XactAction *action, Datum argument);

/*
 * Says that the transaction holds something that others may wait for. It can no longer be
 * prepared, and is not terminated once it has begun to commit. Locks, writes and deferred actions
 * imply it.
 */
extern void xact_enlist(void);

/*
 * Says that the caller will act on what the transaction has read, such as a lock that it turned out
 * to hold already. Even if it writes nothing, it then commits only once that is replicated.
 */
extern void xact_vouch_for_reads(void);

/* 25006 on a standby. */
extern void xact_require_primary(void);

/* 25006 on a standby and in a read-only transaction. */
extern void xact_require_writable(void);

/* As xact_require_writable, and makes the commit synchronous whatever the caller set. */
extern void xact_note_write(void);
extern bool xact_has_written(void);

/* Changes whenever this process may have lost locks: at the end of a transaction, or a rollback. */
extern uint64 xact_epoch(void);

/* A subtransaction that leaves the caller in its own memory context. */
typedef struct Savepoint
{
	MemoryContext context;
	ResourceOwner owner;
} Savepoint;

extern Savepoint xact_begin_savepoint(void);
extern void		 xact_end_savepoint(Savepoint savepoint, bool keep);

/*
 * Runs body in a subtransaction. Returns 0, or the SQLSTATE of an error that it raised, which is
 * then forgotten. A cancel is raised again.
 */
extern int xact_try(void (*body)(void *argument), void *argument);

/* The same, but only the given SQLSTATE is caught. Returns false if it was. */
extern bool xact_try_unless(int sqlstate, void (*body)(void *argument), void *argument);

#endif
