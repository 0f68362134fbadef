/* Making, reading and deleting the rows of a group's offsets. */
#include "postgres.h"

#include "group/group.h"
#include "group/offset.h"
#include "miscadmin.h"
#include "store/keylock.h"

int64
offset_next(int64 group, int64 topic, int32 partition, Snapshot snapshot)
{
	GroupOffset offset = {.group = group, .topic = topic, .partition = partition};

	return store_get(&offset_table, &offset, snapshot) ? offset.next_offset : 0;
}

static int32
count_offsets(int64 group, int64 topic)
{
	GroupOffset last = {.group = group, .topic = topic};
	StoreScan  *scan = store_scan(&offset_table, NULL, &last, 2, NULL);

	store_scan_backward(scan);
	return store_scan_first(scan, &last) ? last.partition + 1 : 0;
}

void
offsets_provide(int64 group, const Topic *topic)
{
	GroupOffset offset = {.group = group, .topic = topic->id};

	for (offset.partition = count_offsets(group, topic->id); offset.partition < topic->partitions;
		 offset.partition++)
	{
		CHECK_FOR_INTERRUPTS();
		store_insert(&offset_table, &offset);
	}
}

CoordResult
offsets_delete(Caller *caller, StoreScan *scan)
{
	GroupOffset offset;
	CoordResult result = RESULT_OK;

	/* Dropping a topic and dropping a group may meet at the same rows. */
	while (result != RESULT_WOULD_BLOCK && store_scan_next(scan, &offset))
	{
		result = store_lock(caller, &offset_table, &offset, LockTupleExclusive);
		if (result == RESULT_OK)
			store_delete(&offset_table, &offset);
	}
	store_scan_end(scan);
	return result == RESULT_NO_ROW ? RESULT_OK : result;
}

CoordResult
offsets_open_empty_group(Caller *caller, const char *name, const Topic *topic,
						 const PartitionList *named, ConsumerGroup *group)
{
	RETURN_UNLESS_OK(group_open(caller, name, GROUP_KEEP_EMPTY, true, group));
	RETURN_UNLESS_OK(group_require_empty(group));
	if (named->count > 0 &&
		named->entries[named->count - 1].partition >= count_offsets(group->id, topic->id))
	{
		int64 key[] = {group->id, topic->id};

		RETURN_UNLESS_OK(
			keylock_acquire(caller, keylock_tag(KEY_OFFSETS, key, sizeof(key)), ExclusiveLock));
		offsets_provide(group->id, topic);
	}
	return RESULT_OK;
}
