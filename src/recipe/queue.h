/*
 * The queue of a lock or an election.
 *
 * A contender is an ephemeral child of the lock's node. The tree orders children by name, so two
 * tables order them by arrival: one row for each contender, and one that sums up each queue. With
 * them an arrival or a handoff reads a fixed number of rows, however long the queue is.
 *
 * Invariants:
 * - Whoever writes a queue's rows holds the lock's node, so the rows need no locks of their own.
 * - A token is the revision that created the contender. Revisions are drawn under that same lock,
 *	 so tokens are in the order of the sequential suffixes, by which ZooKeeper's clients queue.
 * - The holders are the front of the queue, and the first waiter does not fit in with them. So
 *	 tokens are granted in rising order, in the transaction that makes room.
 * - A queue has a row exactly while it has contenders.
 * - The rows are not dumped. A restored contender has none, and is only waiting to be deleted.
 */
#ifndef COORD_QUEUE_H
#define COORD_QUEUE_H

#include "base/sleeper.h"
#include "tree/tree.h"

/* Stored, and spelled out by the view coord.locks. */
#define MODE_EXCLUSIVE 'x'
#define MODE_SHARED 's'
#define MODE_PERMIT 'p'
#define MODE_CANDIDATE 'c'

typedef struct Contender
{
	RowId		row;
	int64		token;
	int64		session;
	TimestampTz granted_at; /* 0 while it waits */
	int32		permits;
	char		mode;
	const char *path;	/* the lock's */
	const char *name;	/* its own node's; tells apart those that one revision created */
	const char *holder; /* NULL for a guest: one that was created as a plain node */
} Contender;

typedef struct Queue
{
	RowId		row;
	int64		last_granted; /* a token; all waiters come after it */
	int32		permits;
	int32		contenders;
	int32		holders;
	int32		capacity; /* how many may hold it in the present holders' mode */
	const char *path;
} Queue;

extern const StoreTable contender_table;

/* Reading. A snapshot may be NULL for the latest state. */

/* If there is no queue, fills in an empty one and returns false. */
extern bool queue_find(const char *path, Queue *queue, Snapshot snapshot);

/* Whether the contender would hold the lock as soon as it joined. */
extern bool queue_is_open_to(const Queue *queue, const Contender *contender);

extern bool contender_by_token(const char *path, int64 token, Contender *contender,
							   Snapshot snapshot);
extern bool contender_by_holder(const char *path, int64 session, const char *holder,
								Contender *contender);
extern bool contender_by_node(const TreeNode *node, Contender *contender);

/* Takes time in the number of the session's contenders. */
extern bool contender_of_session(int64 session, int64 token, Contender *contender);

/* The one that stands for a node, as a guest that is waiting. */
extern Contender contender_for_node(const TreeNode *node);

extern char *contender_node_path(const Contender *contender);

/* Woken when the contender is let in or removed. */
extern SleepKey contender_sleep_key(int64 token);

/* Writing, with the lock's node held. */

/* The queue is as queue_find gave it. Sets granted_at if the contender need not wait. */
extern void queue_join(Queue *queue, Contender *contender);

/*
 * Lets in those for whom this makes room, unless they are all going. A holder must be past its
 * fences (fence.h).
 */
extern void queue_leave(const Contender *contender, Deletion deletion);

#endif
