/* Joining a group: anew, again, or as the successor of a static member. */
#include "postgres.h"

#include "base/counter.h"
#include "group/group.h"
#include "group/member.h"
#include "group/plan.h"
#include "group/subscription.h"
#include "session/session.h"

/* An expired session's memberships end within moments, unless a transaction holds them. */
#define CLEAN_UP_WAIT_MS 1000

static bool
find_instance(int64 group, const char *instance, Member *member)
{
	*member = (Member){.instance = instance, .group = group};
	return instance != NULL &&
		   store_scan_first(store_scan(&member_table, "member_by_instance", member, 2, NULL),
							member);
}

/* Whoever has been told that a session expired expects its instance to be free. */
static void
outwait_expired_holder(Caller *caller, const JoinRequest *request)
{
	Moment		  give_up = clock_after_ms(CLEAN_UP_WAIT_MS);
	ConsumerGroup group;
	Member		  holder;

	if (request->instance == NULL || group_find(caller, request->group, &group) != RESULT_OK)
		return;
	while (find_instance(group.id, request->instance, &holder) && holder.session != 0 &&
		   session_check_alive(caller, holder.session) == RESULT_SESSION_EXPIRED &&
		   clock_now() < give_up)
		sleeper_doze();
}

/* Finds the member that the session is, or the vacancy that it fills. Otherwise member->id is 0. */
static CoordResult
find_place(const JoinRequest *request, int64 group, Member *member)
{
	Census census = {.group = group};
	Member holder;
	bool   is_member = member_find(group, request->session, member, NULL);

	if (find_instance(group, request->instance, &holder) && holder.id != member->id)
	{
		if (holder.session != 0)
			return fail(RESULT_TAKEN, "instance \"%s\" of group \"%s\" belongs to session %lld",
						request->instance, request->group, (long long) holder.session);
		if (is_member)
			return fail_with_hint(
				RESULT_TAKEN, "Leave the group first, or join with a new session.",
				"instance \"%s\" of group \"%s\" is kept for a successor, but session %lld is a member already",
				request->instance, request->group, (long long) request->session);
		*member = holder;
	}

	if (store_get(&census_table, &census, NULL) && census.members > (member->id != 0) &&
		strcmp(census.assignor, request->assignor) != 0)
		return fail_with_hint(RESULT_BAD_ARGUMENT,
							  "Ask for the same assignor, or stop the other members first.",
							  "members of group \"%s\" use assignor \"%s\", not \"%s\"",
							  request->group, census.assignor, request->assignor);
	return RESULT_OK;
}

/* Sets wanted->id, to that of an equal subscription if there is one. Returns whether it is new. */
static bool
share_subscription(Rebalance *rebalance, TopicSubscription *wanted)
{
	List	 *existing = subscriptions_of(rebalance->census.group);
	ListCell *cell;

	foreach (cell, existing)
		if (subscription_equals(lfirst(cell), wanted))
		{
			wanted->id = ((const TopicSubscription *) lfirst(cell))->id;
			return false;
		}
	wanted->group = rebalance->census.group;
	wanted->id = counter_next();
	subscription_insert(wanted);
	rebalance->census.subscriptions++;
	return true;
}

static void
admit(Rebalance *rebalance, const JoinRequest *request, TopicSubscription *wanted)
{
	bool		 new_subscription = share_subscription(rebalance, wanted);
	Member		 member = {.id = counter_next(),
						   .group = rebalance->census.group,
						   .subscription = wanted->id,
						   .session = request->session,
						   .joined_at = rebalance->now,
						   .revoke_timeout_ms = request->revoke_timeout_ms,
						   .instance = request->instance};
	Participant *newcomer;

	store_insert(&member_table, &member);
	newcomer = participant_adopt(rebalance, &member);
	participant_reassigned(rebalance, newcomer);
	rebalance->census.members++;
	rebalance->census.assignor = request->assignor;
	plan_arrival(rebalance, newcomer, new_subscription);
}

static void
fill_vacancy(Rebalance *rebalance, Participant *participant, int64 session)
{
	StoreScan *scan = member_scan_all_claims(participant->id, NULL);
	Claim	   claim;

	participant->member.session = session;
	participant->member.joined_at = rebalance->now;
	participant->member.vacant_until = 0;
	participant_reassigned(rebalance, participant);

	/* It is the target of all its claims. A new process gets new epochs. */
	while (store_scan_next(scan, &claim))
		claim_hand_over(rebalance, &claim);
	store_scan_end(scan);
}

static bool
same_instance(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* Writes nothing for a join that merely repeats the last. */
static void
readmit(Rebalance *rebalance, const JoinRequest *request, TopicSubscription *wanted,
		Participant *participant)
{
	Member *member = &participant->member;
	int64	former_subscription = member->subscription;
	bool	replan;

	share_subscription(rebalance, wanted);
	replan = wanted->id != former_subscription ||
			 !same_instance(member->instance, request->instance) ||
			 strcmp(rebalance->census.assignor, request->assignor) != 0;
	if (replan || member->revoke_timeout_ms != request->revoke_timeout_ms)
		participant_changed(rebalance, participant);
	member->subscription = wanted->id;
	member->instance = request->instance;
	member->revoke_timeout_ms = request->revoke_timeout_ms;
	rebalance->census.assignor = request->assignor;

	if (replan)
	{
		/* Planning finds members by their subscriptions. */
		store_update(&member_table, member);
		member_forsake_subscription(rebalance, former_subscription);
		plan_whole_group(rebalance);
	}

	/* Last, so that what a successor does not want has moved on without waiting for it. */
	if (member->session == 0)
		fill_vacancy(rebalance, participant, request->session);
}

CoordResult
member_join(Caller *caller, const JoinRequest *request)
{
	TopicSubscription wanted;
	ConsumerGroup	  group;
	Member			  member;
	Rebalance		 *rebalance;

	if (assignor_named(request->assignor) == NULL)
		return fail_with_hint(RESULT_BAD_ARGUMENT,
							  "Choose '" ASSIGNOR_UNIFORM "' or '" ASSIGNOR_RANGE "'.",
							  "assignor \"%s\" does not exist", request->assignor);
	RETURN_UNLESS_OK(subscription_describe(request->topics, request->pattern, &wanted));

	RETURN_UNLESS_OK(session_use(caller, request->session, NULL));
	outwait_expired_holder(caller, request);
	RETURN_UNLESS_OK(topics_hold(caller, request->topics, request->pattern != NULL));
	RETURN_UNLESS_OK(group_open(caller, request->group, GROUP_CHANGE, true, &group));
	RETURN_UNLESS_OK(session_check_alive(caller, request->session));
	RETURN_UNLESS_OK(find_place(request, group.id, &member));

	rebalance = rebalance_begin(group.id);
	if (member.id == 0)
		admit(rebalance, request, &wanted);
	else
		readmit(rebalance, request, &wanted, participant_adopt(rebalance, &member));
	rebalance_finish(rebalance);
	return RESULT_OK;
}
