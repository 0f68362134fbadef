/* Finding and locking topics. */
#include "postgres.h"

#include "common/hashfn.h"
#include "group/topic.h"
#include "nodes/bitmapset.h"
#include "store/keylock.h"

/* Names share this many locks, so that one transaction can make any number of topics. */
#define STRIPES 1024

/* The lock after the stripes. Those who change the list of topics do not wait for each other. */
#define LIST_OF_TOPICS STRIPES
#define LIST_KEEP ShareLock
#define LIST_CHANGE RowExclusiveLock

static int
stripe_of(const char *name)
{
	return (int) (hash_bytes((const unsigned char *) name, (int) strlen(name)) % STRIPES);
}

static CoordResult
lock_stripe(Caller *caller, int stripe, LOCKMODE mode)
{
	return keylock_acquire(caller, keylock_tag(KEY_TOPIC, &stripe, sizeof(stripe)), mode);
}

bool
topic_find(Topic *topic)
{
	return store_scan_first(store_scan(&topic_table, "topic_by_name", topic, 1, NULL), topic);
}

CoordResult
topic_missing(const char *name)
{
	return fail_with_hint(RESULT_NO_TOPIC, "Check the name, or call coord.create_topic first.",
						  "topic \"%s\" does not exist", name);
}

CoordResult
topic_require_owner(const Caller *caller, const Topic *topic)
{
	if (!acl_permits(topic->owner, caller, PERMIT_WRITE))
		return fail_with_hint(RESULT_NOT_ALLOWED,
							  "Only members of the role that made a topic can change it.",
							  "permission denied for topic \"%s\"", topic->name);
	return RESULT_OK;
}

CoordResult
topic_use(Caller *caller, const char *name, const PartitionList *partitions, Topic *topic)
{
	RETURN_UNLESS_OK(lock_stripe(caller, stripe_of(name), TOPIC_USE));
	topic->name = name;
	if (!topic_find(topic))
		return topic_missing(name);

	for (int i = 0; partitions != NULL && i < partitions->count; i++)
	{
		int64 number = partitions->entries[i].partition;

		if (number < 0 || number >= topic->partitions)
			return fail_with_hint(RESULT_NO_TOPIC,
								  "Calling coord.create_topic with more partitions grows a topic.",
								  "topic \"%s\" has no partition %lld, only 0 to %d", name,
								  (long long) number, topic->partitions - 1);
	}
	return RESULT_OK;
}

CoordResult
topics_hold(Caller *caller, List *names, bool all)
{
	Bitmapset *stripes = NULL;
	ListCell  *cell;

	if (all)
		RETURN_UNLESS_OK(lock_stripe(caller, LIST_OF_TOPICS, LIST_KEEP));
	foreach (cell, names)
		stripes = bms_add_member(stripes, stripe_of(lfirst(cell)));
	for (int stripe = -1; (stripe = bms_next_member(stripes, stripe)) >= 0;)
		RETURN_UNLESS_OK(lock_stripe(caller, stripe, TOPIC_SUBSCRIBE));

	foreach (cell, names)
		if (!topic_find(&(Topic){.name = lfirst(cell)}))
			return topic_missing(lfirst(cell));
	return RESULT_OK;
}

CoordResult
topic_lock_for_change(Caller *caller, const char *name, LOCKMODE mode)
{
	RETURN_UNLESS_OK(lock_stripe(caller, LIST_OF_TOPICS, LIST_CHANGE));
	return lock_stripe(caller, stripe_of(name), mode);
}
