/*
 * Locks, semaphores and elections, as their own contenders use them. An election is an exclusive
 * lock whose contenders carry data.
 *
 * Locks are taken in the tree's order: the session, the lock's node, the contender's node. Unlike
 * the rest of the core, these functions may fail after a change, so the caller must then roll back.
 */
#ifndef COORD_LOCK_H
#define COORD_LOCK_H

#include "recipe/queue.h"

#define HOLDER_MAX_BYTES 256

typedef struct LockRequest
{
	const char *path;
	int64		session;
	const char *holder;
	char		mode;
	int32		permits;
	bytea	   *data;  /* for the contender's node */
	bool		queue; /* take a place in the queue, if the lock cannot be had at once */
} LockRequest;

/* Whether a node's name is one that lock_request gives. */
extern bool lock_names_its_own(const char *name);

/*
 * Finds the contender, or makes it. Its granted_at says whether it holds the lock; that is all that
 * is set if it neither existed nor was made.
 */
extern CoordResult lock_request(Caller *caller, const LockRequest *request, Contender *contender);

/* The same for a candidate. Data, unless NULL, replaces what an earlier call gave. */
extern CoordResult lock_campaign(Caller *caller, const char *path, int64 session, bytea *data,
								 Contender *candidate);

/* Releases the lock or leaves its queue. Unless token is NULL, only if that is its token. */
extern CoordResult lock_release(Caller *caller, const char *path, int64 session, const char *holder,
								const int64 *token, bool *released);

/*
 * Removes a contender that was read earlier, unless it has gone. If "wanted" is not NULL it is
 * asked last, with the lock's node held, and can call the removal off.
 */
extern CoordResult lock_remove(Caller *caller, const Contender *contender, bool (*wanted)(void *),
							   void *argument, bool *removed);

/* The node of the live, sole holder, whose created_rev is its token. Or RESULT_NO_NODE. */
extern CoordResult lock_leader(Caller *caller, const char *path, TreeNode *leader);

#endif
