/*
 * Topics, and the ends of their partitions.
 *
 * Invariants:
 * - A topic has a row for each partition, and never shrinks. An end never moves back.
 * - Whoever makes, grows or drops a topic rebalances the groups that it concerns in the same
 *	 transaction. TOPIC_SUBSCRIBE keeps a group from coming to be concerned meanwhile.
 */
#ifndef COORD_TOPIC_H
#define COORD_TOPIC_H

#include "base/sleeper.h"
#include "group/tables.h"
#include "storage/lockdefs.h"

#define TOPIC_MAX_PARTITIONS 1000000

/* Using conflicts only with dropping; subscribing, with growing too. */
#define TOPIC_USE AccessShareLock
#define TOPIC_SUBSCRIBE RowShareLock
#define TOPIC_GROW ExclusiveLock
#define TOPIC_DROP AccessExclusiveLock

#define ANY_OFFSET (-1)

/* A partition that a caller names, and what it says of it. */
typedef struct PartitionEntry
{
	int64 partition;
	int64 offset;
	int64 expected; /* or ANY_OFFSET */
} PartitionEntry;

typedef struct PartitionList
{
	int				count;
	PartitionEntry *entries; /* by partition, each once */
} PartitionList;

/* Looks for topic->name, and takes no lock. */
extern bool topic_find(Topic *topic);

/* Fails with RESULT_NO_TOPIC unless the topic exists and has those partitions. */
extern CoordResult topic_use(Caller *caller, const char *name, const PartitionList *partitions,
							 Topic *topic);

/*
 * Keeps the named topics as they are, and with "all" any other too, whether it exists or not. Fails
 * with RESULT_NO_TOPIC.
 */
extern CoordResult topics_hold(Caller *caller, List *names, bool all);

/* For one who will make, grow or drop the topic, which need not exist. */
extern CoordResult topic_lock_for_change(Caller *caller, const char *name, LOCKMODE mode);

extern CoordResult topic_missing(const char *name);
extern CoordResult topic_require_owner(const Caller *caller, const Topic *topic);

/* topic_change.c */

extern CoordResult topic_create(Caller *caller, const char *name, int64 partitions);
extern CoordResult topic_drop(Caller *caller, const char *name, bool cascade);

/* partition.c */

/* snapshot may be NULL for the latest. 0 if the topic has been dropped. */
extern int64 partition_end(int64 topic, int32 number, Snapshot snapshot);

/* Woken when the partition's end moves. */
extern SleepKey partition_sleep_key(int64 topic, int32 number);

/* Others who move this end wait until the transaction ends, so offsets commit in order. */
extern CoordResult partition_reserve(Caller *caller, const char *topic_name, int64 number,
									 int64 count, int64 *first);

/* After a failure the caller must roll back. */
extern CoordResult partitions_set_ends(Caller *caller, const char *topic_name,
									   const PartitionList *ends);

#endif
