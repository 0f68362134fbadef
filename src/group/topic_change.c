/* Making, growing and dropping a topic. */
#include "postgres.h"

#include "base/counter.h"
#include "group/group.h"
#include "group/offset.h"
#include "group/plan.h"
#include "group/subscription.h"
#include "log/changelog.h"
#include "miscadmin.h"

/* Whether the topic has that many partitions already. topic->id is 0 if it does not exist. */
static CoordResult
compare_size(const Caller *caller, Topic *topic, int64 partitions, bool *same)
{
	*topic = (Topic){.name = topic->name};
	*same = topic_find(topic) && partitions == topic->partitions;
	if (topic->id != 0)
		RETURN_UNLESS_OK(topic_require_owner(caller, topic));
	if (partitions < topic->partitions)
		return fail_with_hint(RESULT_BAD_ARGUMENT, "A topic can only grow.",
							  "topic \"%s\" has %d partitions, more than %lld", topic->name,
							  topic->partitions, (long long) partitions);
	return RESULT_OK;
}

static CoordResult
lock_subscribers(Caller *caller, List *stems)
{
	ListCell *cell;

	foreach (cell, stems)
		RETURN_UNLESS_OK(group_lock(caller, ((const Stem *) lfirst(cell))->group, GROUP_CHANGE));
	return RESULT_OK;
}

static void
rebalance_subscribers(List *stems, const Topic *topic, int32 former_size)
{
	int64	  planned = 0;
	ListCell *cell;

	foreach (cell, stems)
	{
		Stem	  *stem = lfirst(cell);
		Rebalance *rebalance;

		/* The subscription's last member may have left while we waited. */
		if (stem->group == planned || !store_get(&stem_table, stem, NULL))
			continue;
		planned = stem->group;
		rebalance = rebalance_begin(stem->group);
		plan_growth(rebalance, stem->subscription, topic, former_size);
		rebalance_finish(rebalance);
	}
}

CoordResult
topic_create(Caller *caller, const char *name, int64 partitions)
{
	Topic topic = {.name = name};
	List *stems;
	bool  same;
	int32 former_size;

	if (partitions > TOPIC_MAX_PARTITIONS)
		return fail(RESULT_PAST_LIMIT, "a topic has at most %d partitions, not %lld",
					TOPIC_MAX_PARTITIONS, (long long) partitions);

	/* Every process may declare its topics as it starts: that must hold up nobody. */
	RETURN_UNLESS_OK(compare_size(caller, &topic, partitions, &same));
	if (same)
		return RESULT_OK;
	RETURN_UNLESS_OK(topic_lock_for_change(caller, name, TOPIC_GROW));
	RETURN_UNLESS_OK(compare_size(caller, &topic, partitions, &same));
	if (same)
		return RESULT_OK;
	stems = stems_covering(name);
	RETURN_UNLESS_OK(lock_subscribers(caller, stems));

	if (topic.id == 0)
	{
		topic.id = counter_next();
		topic.created_at = GetCurrentTimestamp();
		topic.owner = acl_of_role(caller->role);
		changelog_mark();
	}
	for (former_size = topic.partitions; topic.partitions < partitions; topic.partitions++)
	{
		CHECK_FOR_INTERRUPTS();
		store_insert(&partition_table, &(Partition){.topic = topic.id, .number = topic.partitions});
	}
	if (ItemPointerIsValid(&topic.row))
		store_update(&topic_table, &topic);
	else
		store_insert(&topic_table, &topic);
	rebalance_subscribers(stems, &topic, former_size);
	return RESULT_OK;
}

static StoreScan *
scan_offsets(const Topic *topic)
{
	return store_scan(&offset_table, "group_offset_by_topic", &(GroupOffset){.topic = topic->id}, 1,
					  NULL);
}

static bool
has_committed_offsets(const Topic *topic)
{
	StoreScan  *scan = scan_offsets(topic);
	GroupOffset offset = {0};

	while (offset.committed_at == 0 && store_scan_next(scan, &offset))
		;
	store_scan_end(scan);
	return offset.committed_at != 0;
}

static CoordResult
check_droppable(const Caller *caller, Topic *topic, bool cascade)
{
	if (!topic_find(topic))
		return topic_missing(topic->name);
	RETURN_UNLESS_OK(topic_require_owner(caller, topic));
	if (!cascade && has_committed_offsets(topic))
		return fail_with_hint(RESULT_IN_USE, "Pass cascade => true to drop them with it.",
							  "topic \"%s\" has committed offsets", topic->name);
	return RESULT_OK;
}

/* Locks the groups that have members and have read the topic, and lists a GroupOffset of each. */
static CoordResult
lock_readers(Caller *caller, const Topic *topic, List **readers)
{
	GroupOffset first = {.topic = topic->id, .partition = 0};
	ListCell   *cell;

	*readers = store_scan_all(store_scan(&offset_table, "group_offset_by_topic", &first, 2, NULL),
							  sizeof(GroupOffset));
	foreach (cell, *readers)
	{
		int64 group = ((const GroupOffset *) lfirst(cell))->group;

		if (group_has_members(group))
			RETURN_UNLESS_OK(group_lock(caller, group, GROUP_CHANGE));
		else
			*readers = foreach_delete_current(*readers, cell);
	}
	return RESULT_OK;
}

static void
rebalance_readers(List *readers, const Topic *topic)
{
	ListCell *cell;

	foreach (cell, readers)
	{
		int64	   group = ((const GroupOffset *) lfirst(cell))->group;
		Rebalance *rebalance;

		/* Its last member may have left while we waited. */
		if (!group_has_members(group))
			continue;
		rebalance = rebalance_begin(group);
		plan_drop(rebalance, topic);
		rebalance_finish(rebalance);
	}
}

CoordResult
topic_drop(Caller *caller, const char *name, bool cascade)
{
	Topic	   topic = {.name = name};
	List	  *readers;
	Partition  partition;
	StoreScan *scan;

	/* A drop that will be refused must not stop the topic's commits by queueing for its lock. */
	RETURN_UNLESS_OK(check_droppable(caller, &topic, cascade));
	RETURN_UNLESS_OK(topic_lock_for_change(caller, name, TOPIC_DROP));
	RETURN_UNLESS_OK(check_droppable(caller, &topic, cascade));
	RETURN_UNLESS_OK(lock_readers(caller, &topic, &readers));

	RETURN_UNLESS_OK(offsets_delete(caller, scan_offsets(&topic)));
	scan = store_scan(&partition_table, NULL, &(Partition){.topic = topic.id}, 1, NULL);
	while (store_scan_next(scan, &partition))
		store_delete(&partition_table, &partition);
	store_scan_end(scan);
	store_delete(&topic_table, &topic);
	rebalance_readers(readers, &topic);
	return RESULT_OK;
}
