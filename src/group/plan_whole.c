/* Planning a whole group, or topic: from its rows to an assignor's plain values, and back. */
#include "postgres.h"

#include "base/compare.h"
#include "group/ledger.h"
#include "group/offset.h"
#include "group/plan.h"
#include "group/subscription.h"

typedef struct GroupPlan
{
	Rebalance	 *rebalance;
	const Topic	 *only;		/* NULL for all topics */
	int32		  left_out; /* how many partitions the other topics have */
	Ledger		  ledger;
	Roster		  roster;
	const Topic **topics;  /* by position */
	List		 *members; /* Participants, by position */
	Claim		 *claims;  /* by partition; zeroes where there is none */
	int			 *member_of;
} GroupPlan;

/* Static members go by name, so that their ranges do not depend on who started first. */
int
member_compare(const Member *a, const Member *b)
{
	if (a->instance != NULL && b->instance != NULL)
		return strcmp(a->instance, b->instance);
	if (a->instance != NULL || b->instance != NULL)
		return a->instance != NULL ? -1 : 1;
	return compare_int64(a->id, b->id);
}

static int
compare_participants(const ListCell *a, const ListCell *b)
{
	return member_compare(&((const Participant *) lfirst(a))->member,
						  &((const Participant *) lfirst(b))->member);
}

/* Adds a subscription's members to the roster, and returns how many. */
static int
enrol_members(GroupPlan *plan, int64 subscription)
{
	List	 *cohort = participants_by_load(plan->rebalance, subscription, PG_INT32_MAX, 0, false);
	ListCell *cell;

	list_sort(cohort, compare_participants);
	foreach (cell, cohort)
	{
		Participant *participant = lfirst(cell);

		/* Every claim is about to get a target of its own. */
		participant_owe(plan->rebalance, participant, -participant->member.owed);
		participant->position = list_length(plan->members);
		plan->members = lappend(plan->members, participant);
	}
	return list_length(cohort);
}

/* Numbers the partitions of the ledger's topics, each of which is in the list at least once. */
static void
enrol_topics(GroupPlan *plan, List *topics)
{
	int		  ntopics = plan->ledger.ntopics;
	int		 *first = palloc((ntopics + 1) * sizeof(int));
	size_t	  npartitions = 0;
	ListCell *cell;

	plan->topics = palloc(ntopics * sizeof(Topic *));
	foreach (cell, topics)
		plan->topics[ledger_topic(&plan->ledger, ((const Topic *) lfirst(cell))->id)] =
			lfirst(cell);
	for (int i = 0; i < ntopics; i++)
	{
		first[i] = (int) npartitions;
		npartitions += plan->topics[i]->partitions;
	}
	first[ntopics] = (int) npartitions;

	/* Only a join or a topic's growth can get here, and its caller rolls back. */
	if (plan->left_out + npartitions > GROUP_MAX_PARTITIONS)
		raise_unless_ok(
			fail_with_hint(RESULT_PAST_LIMIT, "Spread the topics over several groups.",
						   "a group would read %zu partitions, more than the limit of %d",
						   plan->left_out + npartitions, GROUP_MAX_PARTITIONS));
	plan->claims = palloc0(mul_size(npartitions, sizeof(Claim)));
	plan->member_of = palloc(npartitions * sizeof(int));
	plan->roster =
		(Roster){ntopics, first, list_length(plan->ledger.accounts), plan->ledger.cohorts};
	plan->rebalance->census.partitions = plan->left_out + (int) npartitions;
}

static List *
topics_to_plan(const GroupPlan *plan, const TopicSubscription *subscription)
{
	if (plan->only == NULL)
		return subscription_topics(subscription);
	return subscription_covers(subscription, plan->only->name)
			   ? list_make1(unconstify(Topic *, plan->only))
			   : NIL;
}

static void
draw_up_roster(GroupPlan *plan)
{
	List	 *subscriptions = subscriptions_of(plan->rebalance->census.group);
	List	 *accounts = NIL;
	List	 *all_topics = NIL;
	ListCell *cell;

	foreach (cell, subscriptions)
	{
		const TopicSubscription *subscription = lfirst(cell);
		List					*topics = topics_to_plan(plan, subscription);
		int						 members = enrol_members(plan, subscription->id);

		accounts = lappend(accounts, account_new(subscription->id, members, topics));
		all_topics = list_concat(all_topics, topics);
	}
	plan->ledger = ledger_of(accounts);
	enrol_topics(plan, all_topics);
}

/* Those of topics to which nobody subscribes are dealt with at once. */
static void
load_claims(GroupPlan *plan)
{
	Claim	   claim = {.group = plan->rebalance->census.group,
						.topic = plan->only ? plan->only->id : 0};
	StoreScan *scan = store_scan(&claim_table, NULL, &claim, plan->only ? 2 : 1, NULL);

	for (int partition = 0; partition < plan->roster.first_partition[plan->roster.ntopics];
		 partition++)
		plan->member_of[partition] = NOBODY;
	while (store_scan_next(scan, &claim))
	{
		int topic = ledger_topic(&plan->ledger, claim.topic);

		if (topic >= 0)
		{
			int partition = plan->roster.first_partition[topic] + claim.partition;

			plan->claims[partition] = claim;
			plan->member_of[partition] = claim_position(plan->rebalance, &claim);
		}
		else if (claim.target != 0 || claim.pooled)
			claim_retarget(plan->rebalance, &claim, NULL);
	}
	store_scan_end(scan);
}

static void
apply_to_topic(GroupPlan *plan, const Topic *topic, int first)
{
	int64 group = plan->rebalance->census.group;
	bool  granted = false;

	for (int32 number = 0; number < topic->partitions; number++)
	{
		Claim		*claim = &plan->claims[first + number];
		Participant *target = list_nth(plan->members, plan->member_of[first + number]);

		if (claim->owner == 0)
		{
			*claim = (Claim){.group = group, .topic = topic->id, .partition = number};
			claim_grant(plan->rebalance, claim, target);
			granted = true;
		}
		else if (claim->target != target->id)
			claim_retarget(plan->rebalance, claim, target);
		ledger_count(&plan->ledger, &target->member, topic->id, 1);
	}
	if (granted)
		offsets_provide(group, topic);
}

static void
carry_out(GroupPlan *plan)
{
	draw_up_roster(plan);
	load_claims(plan);
	assignor_named(plan->rebalance->census.assignor)(&plan->roster, plan->member_of);
	for (int i = 0; i < plan->roster.ntopics; i++)
		apply_to_topic(plan, plan->topics[i], plan->roster.first_partition[i]);
}

void
plan_whole_group(Rebalance *rebalance)
{
	GroupPlan plan = {.rebalance = rebalance};

	carry_out(&plan);
	accounts_write(rebalance->census.group,
				   group_is_mixed(&rebalance->census) ? plan.ledger.accounts : NIL);
}

void
plan_one_topic(Rebalance *rebalance, const Topic *topic, int32 counted)
{
	carry_out(&(GroupPlan){
		.rebalance = rebalance, .only = topic, .left_out = rebalance->census.partitions - counted});
}
