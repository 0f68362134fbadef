/*
 * setWatches: a client that has reconnected lists its watches and the last zxid that it saw.
 *
 * What a watch missed is read from the nodes as they are now, as ZooKeeper does, and then from the
 * change log. The log is needed because a revision below that zxid may have committed after it.
 * When the log cannot say, every watch is told of a change: one too many, never one too few.
 */
#ifndef COORD_CATCHUP_H
#define COORD_CATCHUP_H

#include "zookeeper/connection.h"

/* Sends the missed events and arms the rest, under the feed's snapshot. Writes no reply. */
extern void catchup_run(Connection *connection, const Request *request);

#endif
