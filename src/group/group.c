/* Finding, making, locking and dropping a group. */
#include "postgres.h"

#include "base/counter.h"
#include "group/group.h"
#include "group/offset.h"
#include "log/changelog.h"
#include "store/keylock.h"

CoordResult
group_find(const Caller *caller, const char *name, ConsumerGroup *group)
{
	group->name = name;
	if (!store_scan_first(store_scan(&group_table, "consumer_group_by_name", group, 1, NULL),
						  group))
		return fail_with_hint(RESULT_NO_TOPIC, "A group is made by its first join or commit.",
							  "group \"%s\" does not exist", name);
	if (!acl_permits(group->owner, caller, PERMIT_WRITE))
		return fail_with_hint(RESULT_NOT_ALLOWED,
							  "Only members of the role that made a group can use it.",
							  "permission denied for group \"%s\"", name);
	return RESULT_OK;
}

CoordResult
group_lock(Caller *caller, int64 id, LOCKMODE mode)
{
	return keylock_acquire(caller, keylock_tag(KEY_GROUP, &id, sizeof(id)), mode);
}

static CoordResult
find_or_create(Caller *caller, const char *name, ConsumerGroup *group)
{
	LOCKTAG		creation = keylock_tag(KEY_GROUP_NAME, name, strlen(name));
	CoordResult result = group_find(caller, name, group);

	if (result != RESULT_NO_TOPIC)
		return result;

	RETURN_UNLESS_OK(keylock_acquire(caller, creation, ExclusiveLock));
	result = group_find(caller, name, group);
	if (result != RESULT_NO_TOPIC)
	{
		keylock_release(creation, ExclusiveLock);
		return result;
	}
	*group = (ConsumerGroup){.id = counter_next(),
							 .created_at = GetCurrentTimestamp(),
							 .name = name,
							 .owner = acl_of_role(caller->role)};
	store_insert(&group_table, group);
	changelog_mark();
	return RESULT_OK;
}

CoordResult
group_open(Caller *caller, const char *name, LOCKMODE mode, bool create, ConsumerGroup *group)
{
	/* The one that we waited for may have been dropping it. */
	do
	{
		RETURN_UNLESS_OK(create ? find_or_create(caller, name, group)
								: group_find(caller, name, group));
		RETURN_UNLESS_OK(group_lock(caller, group->id, mode));
	} while (!store_get(&group_table, group, NULL));
	return RESULT_OK;
}

bool
group_has_members(int64 id)
{
	return store_get(&census_table, &(Census){.group = id}, NULL);
}

CoordResult
group_require_empty(const ConsumerGroup *group)
{
	if (group_has_members(group->id))
		return fail_with_hint(
			RESULT_IN_USE,
			"Stop its members first; coord.members lists them. A member commits with its session.",
			"group \"%s\" has members", group->name);
	return RESULT_OK;
}

CoordResult
group_drop(Caller *caller, const char *name)
{
	ConsumerGroup group;

	RETURN_UNLESS_OK(group_open(caller, name, GROUP_CHANGE, false, &group));
	RETURN_UNLESS_OK(group_require_empty(&group));
	RETURN_UNLESS_OK(offsets_delete(
		caller, store_scan(&offset_table, NULL, &(GroupOffset){.group = group.id}, 1, NULL)));
	store_delete(&group_table, &group);
	return RESULT_OK;
}
