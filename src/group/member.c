/* Finding and holding a member, and releasing its partitions. */
#include "postgres.h"

#include "group/group.h"
#include "group/member.h"
#include "session/session.h"
#include "store/keylock.h"

bool
member_find(int64 group, int64 session, Member *member, Snapshot snapshot)
{
	*member = (Member){.session = session, .group = group};
	return store_scan_first(store_scan(&member_table, "member_by_session", member, 2, snapshot),
							member);
}

CoordResult
member_missing(const char *group_name, int64 session)
{
	return fail_with_hint(
		RESULT_FENCED,
		"It has not joined, has left, or overran its revoke_timeout. Stop its work and call coord.join_group.",
		"session %lld is not a member of group \"%s\"", (long long) session, group_name);
}

CoordResult
member_fence(Caller *caller, int64 group, int64 session, LOCKMODE mode)
{
	int64 key[] = {group, session};

	if (session == 0)
		return RESULT_OK;
	return keylock_acquire(caller, keylock_tag(KEY_MEMBER, key, sizeof(key)), mode);
}

CoordResult
member_hold(Caller *caller, const char *group_name, int64 session, Member *member)
{
	ConsumerGroup group;

	RETURN_UNLESS_OK(group_find(caller, group_name, &group));
	RETURN_UNLESS_OK(member_fence(caller, group.id, session, FENCE_HOLD));
	if (member_find(group.id, session, member, NULL))
		return RESULT_OK;

	/* What we waited for may have been the session's end. */
	RETURN_UNLESS_OK(session_check_alive(caller, session));
	return member_missing(group_name, session);
}

StoreScan *
member_scan_all_claims(int64 member, Snapshot snapshot)
{
	return store_scan(&claim_table, "claim_by_owner", &(Claim){.owner = member}, 1, snapshot);
}

static bool
is_revoking_from(const Member *member, Claim *claim)
{
	return store_get(&claim_table, claim, NULL) && claim->owner == member->id &&
		   claim->revoke_by != 0;
}

CoordResult
member_release(Caller *caller, const char *group_name, int64 session, const char *topic_name,
			   const PartitionList *partitions)
{
	Claim	  *claims = palloc(partitions->count * sizeof(Claim));
	int		   count = 0;
	Topic	   topic;
	Member	   member;
	Rebalance *rebalance;

	RETURN_UNLESS_OK(session_renew(caller, session));
	RETURN_UNLESS_OK(topic_use(caller, topic_name, partitions, &topic));
	RETURN_UNLESS_OK(member_hold(caller, group_name, session, &member));

	/* Waits for the member's open commits to these partitions, and turns away later ones. */
	for (int i = 0; i < partitions->count; i++)
	{
		int32		number = (int32) partitions->entries[i].partition;
		GroupOffset offset = {.group = member.group, .topic = topic.id, .partition = number};

		claims[count] = (Claim){.group = member.group, .topic = topic.id, .partition = number};
		if (!is_revoking_from(&member, &claims[count]))
			continue;
		RETURN_UNLESS_OK(store_lock(caller, &offset_table, &offset, LockTupleNoKeyExclusive));
		count++;
	}
	if (count == 0)
		return RESULT_OK;

	RETURN_UNLESS_OK(group_lock(caller, member.group, GROUP_CHANGE));
	rebalance = rebalance_begin(member.group);
	for (int i = 0; i < count; i++)
		if (is_revoking_from(&member, &claims[i]))
			claim_hand_over(rebalance, &claims[i]);
	rebalance_finish(rebalance);
	return RESULT_OK;
}
