/* Leaving a group, at the member's wish or with its session's end. */
#include "postgres.h"

#include "group/group.h"
#include "group/member.h"
#include "group/plan.h"
#include "group/subscription.h"
#include "session/session.h"

/* How long a vacancy lasts whose session had no timeout. */
#define DEFAULT_VACANCY_MS 30000

static void
hand_over_revoking(Rebalance *rebalance, Participant *participant)
{
	StoreScan *scan = member_scan_all_claims(participant->id, NULL);
	Claim	   claim;

	while (store_scan_next(scan, &claim))
		if (claim.revoke_by != 0)
			claim_hand_over(rebalance, &claim);
	store_scan_end(scan);
}

static bool
has_members(Rebalance *rebalance, int64 subscription)
{
	/* Where the census can tell, that spares passing the index entries of old loads. */
	if (rebalance->census.subscriptions == 1)
		return rebalance->census.members > 0;
	return participants_by_load(rebalance, subscription, 1, 0, false) != NIL;
}

bool
member_forsake_subscription(Rebalance *rebalance, int64 subscription)
{
	if (has_members(rebalance, subscription))
		return false;
	subscription_delete(rebalance->census.group, subscription);
	rebalance->census.subscriptions--;
	return true;
}

void
member_remove(const Member *member)
{
	Rebalance	*rebalance = rebalance_begin(member->group);
	Participant *participant = participant_adopt(rebalance, member);

	participant->departed = true;
	participant_reassigned(rebalance, participant);
	hand_over_revoking(rebalance, participant);
	store_delete(&member_table, member);
	rebalance->census.members--;
	plan_departure(rebalance, participant,
				   member_forsake_subscription(rebalance, member->subscription));
	rebalance_finish(rebalance);
}

/* Needs the same locks as a removal. */
static void
vacate(const Member *member, int64 ms)
{
	Rebalance	*rebalance = rebalance_begin(member->group);
	Participant *participant = participant_adopt(rebalance, member);

	participant->member.session = 0;
	participant->member.vacant_until = rebalance_deadline(rebalance, ms);
	participant_changed(rebalance, participant);
	hand_over_revoking(rebalance, participant);
	sleeper_wake_at_commit(session_sleep_key(member->session));
	rebalance_finish(rebalance);
}

CoordResult
member_lock_for_removal(Caller *caller, int64 group, int64 session)
{
	RETURN_UNLESS_OK(member_fence(caller, group, session, FENCE_REMOVE));
	return group_lock(caller, group, GROUP_CHANGE);
}

CoordResult
member_leave(Caller *caller, const char *group_name, int64 session_id, bool keep_assignment)
{
	Session		  session;
	ConsumerGroup group;
	Member		  member;

	RETURN_UNLESS_OK(session_use(caller, session_id, &session));
	RETURN_UNLESS_OK(group_find(caller, group_name, &group));
	RETURN_UNLESS_OK(member_lock_for_removal(caller, group.id, session_id));
	RETURN_UNLESS_OK(session_check_alive(caller, session_id));
	if (!member_find(group.id, session_id, &member, NULL))
		return RESULT_OK;

	if (!keep_assignment)
		member_remove(&member);
	else if (member.instance != NULL)
		vacate(&member, session.timeout_ms ? session.timeout_ms : DEFAULT_VACANCY_MS);
	else
		return fail_with_hint(
			RESULT_BAD_ARGUMENT, "Join with an instance, which its successor can then name.",
			"session %lld has no instance in group \"%s\" to keep its assignment for",
			(long long) session_id, group_name);
	return RESULT_OK;
}

CoordResult
members_release_session(Caller *caller, int64 session)
{
	Member example = {.session = session};
	List  *members = store_scan_all(
		 store_scan(&member_table, "member_by_session", &example, 1, NULL), sizeof(Member));
	CoordResult outcome = RESULT_OK;
	ListCell   *cell;

	/* Every fence comes before any group. */
	foreach (cell, members)
		if (member_fence(caller, ((const Member *) lfirst(cell))->group, session, FENCE_REMOVE) !=
			RESULT_OK)
		{
			members = foreach_delete_current(members, cell);
			outcome = RESULT_WOULD_BLOCK;
		}
	foreach (cell, members)
	{
		Member *member = lfirst(cell);

		if (group_lock(caller, member->group, GROUP_CHANGE) != RESULT_OK)
			outcome = RESULT_WOULD_BLOCK;
		else if (member_find(member->group, session, member, NULL))
			member_remove(member);
	}
	return outcome;
}
