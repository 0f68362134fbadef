/*
 * A group's offsets.
 *
 * Every function here that writes may have done part of its work when it fails, so the caller must
 * then roll back.
 */
#ifndef COORD_OFFSET_H
#define COORD_OFFSET_H

#include "group/topic.h"

#define OFFSET_METADATA_MAX_BYTES 4096

typedef struct OffsetCommit
{
	const char	 *group;
	const char	 *topic;
	int64		  session; /* 0 for a group that has no members */
	PartitionList offsets;
	const char	 *metadata;
	bool		  rewind;
} OffsetCommit;

typedef enum ResetBase
{
	RESET_FROM_START,
	RESET_FROM_CURRENT,
	RESET_FROM_END
} ResetBase;

typedef struct OffsetReset
{
	const char			*group;
	const char			*topic;
	const PartitionList *partitions; /* NULL for all */
	ResetBase			 base;
	int64				 shift; /* stops at 0 */
	bool				 dry_run;
} OffsetReset;

/* offset.c */

/* Opens or makes a group for one who is no member, with rows for the partitions named. */
extern CoordResult offsets_open_empty_group(Caller *caller, const char *name, const Topic *topic,
											const PartitionList *named, ConsumerGroup *group);

/* Adds the rows that the group lacks for the topic. Nobody else may be doing so. */
extern void offsets_provide(int64 group, const Topic *topic);

/* Deletes what a scan of offset_table finds, and ends it. */
extern CoordResult offsets_delete(Caller *caller, StoreScan *scan);

/* snapshot may be NULL for the latest. 0 if nothing was committed. */
extern int64 offset_next(int64 group, int64 topic, int32 partition, Snapshot snapshot);

/* offset_commit.c */

extern CoordResult offsets_commit(Caller *caller, const OffsetCommit *commit);

/* offset_reset.c */

/* Each entry of "moves" has the old offset as "expected", and the new one. */
extern CoordResult offsets_reset(Caller *caller, const OffsetReset *reset, PartitionList *moves);

#endif
