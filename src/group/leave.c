/* The ways out of a group: leaving, the session's end, and overrunning a deadline. */
#include "postgres.h"

#include "base/blocker.h"
#include "group/group.h"
#include "group/member.h"
#include "group/plan.h"
#include "group/subscription.h"
#include "session/session.h"

/* How long a vacancy lasts whose session had no timeout. */
#define DEFAULT_VACANCY_MS 30000

/* One removal may plan a whole group. Groups stay locked, and other duties wait, until the last. */
#define OVERDUE_BATCH_MS 10
#define OVERDUE_PATIENCE_MS 100
#define OVERDUE_RETRY_MS 50

/* One pass of the worker over what is overdue. */
typedef struct Round
{
	Caller		caller;
	TimestampTz now;
	Moment		batch_end;
	bool		removed_any;
	List	   *held_up; /* Members */
	Moment		next;
} Round;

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

bool
member_forsake_subscription(Rebalance *rebalance, int64 subscription)
{
	Member member = {.subscription = subscription};

	if (rebalance->census.subscriptions == 1
			? rebalance->census.members > 0
			: store_scan_first(store_scan(&member_table, "member_by_load", &member, 1, NULL),
							   &member))
		return false;
	subscription_delete(rebalance->census.group, subscription);
	rebalance->census.subscriptions--;
	return true;
}

/* This and vacate need the member's fence and the group's lock. */
static void
remove_member(const Member *member)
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

static CoordResult
lock_for_removal(Caller *caller, int64 group, int64 session)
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
	RETURN_UNLESS_OK(lock_for_removal(caller, group.id, session_id));
	RETURN_UNLESS_OK(session_check_alive(caller, session_id));
	if (!member_find(group.id, session_id, &member, NULL))
		return RESULT_OK;

	if (!keep_assignment)
		remove_member(&member);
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
			remove_member(member);
	}
	return outcome;
}

/* Whether the round goes on to something that is due then. If not, notes when to come back. */
static bool
reaches(Round *round, TimestampTz due)
{
	if (due <= round->now && (!round->removed_any || clock_now() < round->batch_end))
		return true;
	round->next = Min(round->next, clock_at(due));
	return false;
}

/* Reads the member afresh. claim is the one that it should have released, or NULL for a vacancy. */
static bool
is_overdue(const Round *round, Member *member, Claim *claim)
{
	TimestampTz due = 0;

	if (!store_get(&member_table, member, NULL))
		return false;
	if (claim == NULL)
		due = member->vacant_until;
	else if (store_get(&claim_table, claim, NULL) && claim->owner == member->id)
		due = claim->revoke_by;
	return due != 0 && due <= round->now;
}

static void
remove_if_overdue(Round *round, int64 id, Claim *claim)
{
	Member	  member = {.id = id};
	ListCell *cell;

	foreach (cell, round->held_up)
		if (((const Member *) lfirst(cell))->id == id)
			return;
	if (!is_overdue(round, &member, claim))
		return;

	if (lock_for_removal(&round->caller, member.group, member.session) != RESULT_OK)
	{
		blocker_evict_overdue(&round->caller);
		round->held_up =
			lappend(round->held_up, memcpy(palloc(sizeof(Member)), &member, sizeof(Member)));
		round->next = Min(round->next, clock_after_ms(OVERDUE_RETRY_MS));
	}
	else if (is_overdue(round, &member, claim))
	{
		remove_member(&member);
		round->removed_any = true;
	}
}

Moment
members_remove_overdue(void)
{
	Round	   round = {.caller = {.privileged = true, .patience_ms = OVERDUE_PATIENCE_MS},
						.now = GetCurrentTimestamp(),
						.batch_end = clock_after_ms(OVERDUE_BATCH_MS),
						.next = MOMENT_NEVER};
	StoreScan *scan = store_scan(&claim_table, "claim_by_revoke_by", NULL, 0, NULL);
	Claim	   claim;
	Member	   member;

	while (store_scan_next(scan, &claim) && reaches(&round, claim.revoke_by))
		remove_if_overdue(&round, claim.owner, &claim);
	store_scan_end(scan);

	scan = store_scan(&member_table, "member_by_vacant_until", NULL, 0, NULL);
	while (store_scan_next(scan, &member) && reaches(&round, member.vacant_until))
		remove_if_overdue(&round, member.id, NULL);
	store_scan_end(scan);
	return round.next;
}
