/* The end of each partition: the offset that its next record will have. */
#include "postgres.h"

#include "common/int.h"
#include "group/topic.h"

int64
partition_end(int64 topic, int32 number, Snapshot snapshot)
{
	Partition partition = {.topic = topic, .number = number};

	return store_get(&partition_table, &partition, snapshot) ? partition.end_offset : 0;
}

SleepKey
partition_sleep_key(int64 topic, int32 number)
{
	int64 name[] = {topic, number};

	return sleeper_key(SLEEP_ON_PARTITION, name, sizeof(name));
}

static CoordResult
lock_partition(Caller *caller, const Topic *topic, int64 number, Partition *partition)
{
	*partition = (Partition){.topic = topic->id, .number = (int32) number};
	return store_lock(caller, &partition_table, partition, LockTupleNoKeyExclusive);
}

static void
move_end(Partition *partition, int64 end)
{
	partition->end_offset = end;
	store_update(&partition_table, partition);
	sleeper_wake_at_commit(partition_sleep_key(partition->topic, partition->number));
}

CoordResult
partition_reserve(Caller *caller, const char *topic_name, int64 number, int64 count, int64 *first)
{
	PartitionList named = {1, &(PartitionEntry){.partition = number}};
	Topic		  topic;
	Partition	  partition;
	int64		  end;

	RETURN_UNLESS_OK(topic_use(caller, topic_name, &named, &topic));
	RETURN_UNLESS_OK(topic_require_owner(caller, &topic));
	RETURN_UNLESS_OK(lock_partition(caller, &topic, number, &partition));
	*first = partition.end_offset;
	if (pg_add_s64_overflow(*first, count, &end))
		return fail(RESULT_PAST_LIMIT, "partition %d of topic \"%s\" has no %lld offsets left",
					partition.number, topic_name, (long long) count);
	move_end(&partition, end);
	return RESULT_OK;
}

CoordResult
partitions_set_ends(Caller *caller, const char *topic_name, const PartitionList *ends)
{
	Topic topic;

	RETURN_UNLESS_OK(topic_use(caller, topic_name, ends, &topic));
	RETURN_UNLESS_OK(topic_require_owner(caller, &topic));
	for (int i = 0; i < ends->count; i++)
	{
		int64	  end = ends->entries[i].offset;
		Partition partition;

		RETURN_UNLESS_OK(lock_partition(caller, &topic, ends->entries[i].partition, &partition));
		if (end < partition.end_offset)
			return fail_with_hint(
				RESULT_OFFSET_BACKWARDS,
				"Report a newer end. If the log has started again, drop the topic and make it anew.",
				"end of partition %d of topic \"%s\" would move back from %lld to %lld",
				partition.number, topic_name, (long long) partition.end_offset, (long long) end);
		if (end > partition.end_offset)
			move_end(&partition, end);
	}
	return RESULT_OK;
}
