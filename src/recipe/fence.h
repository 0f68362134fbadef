/*
 * Fences: a transaction that has checked a token keeps that token valid until it ends.
 *
 * Each token has a heavyweight lock with two modes, which conflict with each other and not with
 * themselves. Fences take one and keep it. Whoever removes the holder takes the other, and so waits
 * for the fences that came earlier and goes ahead of those that come later.
 *
 * Invariants:
 * - A remover locks or deletes the contender's row before it gives the heavyweight lock back. A
 *	 fence waits for whoever has that row, and then reads it. So one transaction can remove any
 *	 number of holders without filling PostgreSQL's lock table.
 * - Removers do not conflict here, and a fence holds no node. So it is no deadlock that a release
 *	 takes this lock before the lock's node, and a deletion after it. A deletion can be queued
 *	 behind a fence that waits for such a release; PostgreSQL lets it pass after deadlock_timeout.
 * - A fence writes nothing.
 */
#ifndef COORD_FENCE_H
#define COORD_FENCE_H

#include "recipe/queue.h"

/* Fails with RESULT_FENCED, or RESULT_NOT_ALLOWED if the caller may not read the holder's node. */
extern CoordResult fence_enter(Caller *caller, const char *path, int64 token);

/* Whether this transaction has passed a fence. */
extern bool fence_was_entered(void);

/*
 * For a release: waits for the token's fences, and keeps new ones out until fence_reopen. Between
 * the two, the contender's row must be deleted if it is going to be.
 */
extern CoordResult fence_close(Caller *caller, int64 token);
extern void		   fence_reopen(int64 token);

/*
 * For a removal by force, with the lock's node held: waits for the holder's fences, evicting those
 * that outlast coord.expiry_grace, and keeps new ones out until the transaction ends.
 */
extern CoordResult fence_revoke(Caller *caller, Contender *holder);

#endif
