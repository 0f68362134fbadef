/* Resetting the offsets of a group that has no members. */
#include "postgres.h"

#include "common/int.h"
#include "group/group.h"
#include "group/offset.h"
#include "utils/timestamp.h"

static CoordResult
reset_partition(Caller *caller, const OffsetReset *reset, GroupOffset *offset, PartitionEntry *move)
{
	int64 base = 0;

	if (reset->dry_run)
		store_get(&offset_table, offset, NULL);
	else
		RETURN_UNLESS_OK(store_lock(caller, &offset_table, offset, LockTupleNoKeyExclusive));

	if (reset->base == RESET_FROM_CURRENT)
		base = offset->next_offset;
	else if (reset->base == RESET_FROM_END)
		base = partition_end(offset->topic, offset->partition, NULL);
	if (pg_add_s64_overflow(base, reset->shift, &move->offset))
		return fail(RESULT_BAD_ARGUMENT, "offset %lld of partition %d cannot grow by %lld",
					(long long) base, offset->partition, (long long) reset->shift);
	move->offset = Max(move->offset, 0);
	move->expected = offset->next_offset;

	if (!reset->dry_run)
	{
		offset->next_offset = move->offset;
		offset->committed_at = GetCurrentTimestamp();
		offset->metadata = NULL;
		store_update(&offset_table, offset);
	}
	return RESULT_OK;
}

/* Fails as the real thing would, but makes no group: group->id is then 0. */
static CoordResult
inspect_empty_group(const Caller *caller, const char *name, ConsumerGroup *group)
{
	CoordResult result = group_find(caller, name, group);

	if (result == RESULT_OK)
		return group_require_empty(group);
	group->id = 0;
	return result == RESULT_NO_TOPIC ? RESULT_OK : result;
}

CoordResult
offsets_reset(Caller *caller, const OffsetReset *reset, PartitionList *moves)
{
	Topic		  topic;
	ConsumerGroup group;

	RETURN_UNLESS_OK(topic_use(caller, reset->topic, reset->partitions, &topic));
	moves->count = reset->partitions ? reset->partitions->count : topic.partitions;
	moves->entries = palloc(moves->count * sizeof(PartitionEntry));
	for (int i = 0; i < moves->count; i++)
		moves->entries[i].partition =
			reset->partitions ? reset->partitions->entries[i].partition : i;

	RETURN_UNLESS_OK(reset->dry_run
						 ? inspect_empty_group(caller, reset->group, &group)
						 : offsets_open_empty_group(caller, reset->group, &topic, moves, &group));
	for (int i = 0; i < moves->count; i++)
	{
		GroupOffset offset = {
			.group = group.id, .topic = topic.id, .partition = (int32) moves->entries[i].partition};

		RETURN_UNLESS_OK(reset_partition(caller, reset, &offset, &moves->entries[i]));
	}
	return RESULT_OK;
}
