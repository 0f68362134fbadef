/*
 * The watches of connections. They live in the listener's memory and end with their connection.
 *
 * Invariants:
 * - A watch is armed only while the feed's snapshot is open, so it misses no change that the
 *	 snapshot does not show, and reports none that it does.
 * - A connection gets one frame for a change, however many of its watches match.
 */
#ifndef COORD_WATCHES_H
#define COORD_WATCHES_H

#include "watch/index.h"
#include "zookeeper/connection.h"

/* Sets of WatchKinds. */
#define KIND_BIT(kind) (1 << (kind))
#define KINDS_LASTING (KIND_BIT(WATCH_PERSISTENT) | KIND_BIT(WATCH_RECURSIVE))

/* What one connection watches at one path: recursively, or in the other ways. */
typedef struct WireWatch
{
	WatchLink	link;
	dlist_node	sibling; /* in its connection's list */
	Connection *connection;
	int			kinds; /* never has WATCH_EXISTENCE, which is WATCH_DATA once armed */
} WireWatch;

extern void watches_start(void);

/* Of all connections, counting each kind. */
extern int64 watches_count(void);

extern void watches_arm(Connection *connection, const char *path, WatchKind kind);
extern void watches_forget(Connection *connection);

/* One connection's watch at a path, and the list of everyone's, by link.node. Both may be NULL. */
extern WireWatch  *watches_find(const Connection *connection, const char *path, bool recursive);
extern dlist_head *watches_at(const char *path, bool recursive);

/* The requests addWatch, checkWatches and removeWatches. */
extern Status watches_add(Connection *connection, const Request *request, StringInfo out);
extern Status watches_check(Connection *connection, const Request *request, bool remove);

/* The kinds that a change sets off. */
extern int watches_fired_by(RecordKind change);

/* Sends a change's event to those who watch for it and may read the node. */
extern void watches_fire(const Record *change);

/* Closes the connections that a RECORD_UNLOGGED leaves without events. They catch up on return. */
extern void watches_drop_those_who_miss(const Record *unlogged);

#endif
