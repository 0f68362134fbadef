/*
 * The snapshot that a round of the listener reads from, and the events that must precede it.
 *
 * Positions commit out of order, so the feed remembers a horizon, up to which every row of the
 * change log has been delivered, and the rows above it that have been delivered too.
 *
 * Invariants:
 * - While the snapshot is open, exactly the rows that it sees have been delivered.
 * - A snapshot is taken after the requests that it serves were read, so no read is stale.
 * - The snapshot never shows a batch before the writer has said that its commit is durable, nor
 *	 any commit that the synchronous standby lacks.
 * - A batch's replies go out among its events, in the order in which the requests ran.
 */
#ifndef COORD_FEED_H
#define COORD_FEED_H

#include "zookeeper/connection.h"

extern void feed_start(void);

/*
 * Returns the round's snapshot, opening it if need be. NULL means not now: the writer is about
 * to report, our tables are locked, or the standby lacks a commit. Exits if the extension is gone.
 */
extern Snapshot feed_open(void);

/* Whether it was the last of these. The tables can then be read, for what shows no node. */
extern bool feed_awaits_standby(void);

/* Ends the round's transaction, if there is one. */
extern void feed_close(void);

/* After an error has ended it. No snapshot is opened before the given moment. */
extern void feed_abandon(Moment until);

/* First in each round. Delivers what has committed: events, and the outcomes of batches. */
extern void feed_deliver(bool latched);

/* The horizon whose events have all been queued. */
extern int64 feed_horizon(void);

#endif
