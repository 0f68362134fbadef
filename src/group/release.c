/* A member lets go of partitions that are revoking. */
#include "postgres.h"

#include "group/claim.h"
#include "group/group.h"
#include "group/member.h"
#include "session/session.h"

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
