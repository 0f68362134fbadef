/* Reading the change log for one path: the reliable way to watch. */
#ifndef COORD_FOLLOW_H
#define COORD_FOLLOW_H

#include "base/caller.h"
#include "base/result.h"
#include "log/record.h"

typedef struct Follower
{
	const Caller *caller;
	const char	 *path;
	bool		  recursive;
	void (*emit)(int64 position, const Record *change, void *argument);
	void *argument;

	/* Out. */
	int64 emitted;
	int64 position; /* the one to go on from */
} Follower;

/*
 * Emits the changes after a position that the caller may read, stopping after the transaction that
 * reaches max_changes. While there are none, waits up to wait_ms. Fails with RESULT_POSITION_LOST.
 */
extern CoordResult follow_changes(Follower *follower, int64 after, int64 max_changes,
								  int64 wait_ms);

/* Emits the nodes exactly as they stood at one recent position, as RECORD_CREATED. */
extern void follow_load(Follower *follower);

/* Whether the record is a change that the follower asks for, whoever may read it. */
extern bool follow_covers(const Follower *follower, const Record *record);

/* Emits the change if the caller may read it. */
extern void follow_emit(Follower *follower, int64 position, const Record *change);

/* Whether someone may be waiting for the change. */
extern bool follow_has_readers(const Record *change);

/* For the worker: wakes those who wait for these changes. Returns whether there were any. */
extern bool follow_wake_readers(Records records);

#endif
