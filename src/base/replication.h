/*
 * How far standbys have come with our commits.
 *
 * A commit normally becomes visible only once the synchronous standbys have it. But PostgreSQL
 * keeps one whose wait was cut short by a cancel, a termination or a crash, and a failover can then
 * lose it. Whoever is about to act as if what it has read were durable asks here first.
 *
 * Invariant: a transaction that wrote our state is noted before anything is told of its commit.
 */
#ifndef COORD_REPLICATION_H
#define COORD_REPLICATION_H

#include "access/xlogdefs.h"

extern void replication_init(void);

/* Says that the WAL up to here holds commits of ours. */
extern void replication_note(XLogRecPtr end);

/* The end of all that was noted on this server since it started. */
extern XLogRecPtr replication_noted(void);

/* Whether the synchronous standbys have all that was noted while there had to be any. */
extern bool replication_is_confirmed(void);

/* Waits until that is so of what was noted before the call. Answers cancels by raising an error. */
extern void replication_await_confirmation(void);

#endif
