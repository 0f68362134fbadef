/* Finding and holding a member. */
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
