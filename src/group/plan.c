/* Planning a whole group, or topic: from its rows to an assignor's plain values, and back. */
#include "postgres.h"

#include "base/compare.h"
#include "group/offset.h"
#include "group/rebalance.h"
#include "group/subscription.h"

typedef struct GroupPlan
{
	Rebalance	*rebalance;
	const Topic *only;	   /* NULL for all topics */
	int32		 left_out; /* how many partitions the other topics have */
	Roster		 roster;
	List		*topics;  /* by id, as the claims are */
	List		*members; /* Participants, by position */
	Claim		*claims;  /* by partition; zeroes where there is none */
	int			*member_of;
} GroupPlan;

Assignor
assignor_named(const char *name)
{
	if (strcmp(name, ASSIGNOR_UNIFORM) == 0)
		return assign_uniform;
	return strcmp(name, ASSIGNOR_RANGE) == 0 ? assign_range : NULL;
}

static int
compare_topics(const void *a, const void *b)
{
	return compare_int64(((const Topic *) lfirst((const ListCell *) a))->id,
						 ((const Topic *) lfirst((const ListCell *) b))->id);
}

/* Static members go by name, so that their ranges do not depend on who started first. */
static int
compare_members(const ListCell *a_cell, const ListCell *b_cell)
{
	const Member *a = &((const Participant *) lfirst(a_cell))->member;
	const Member *b = &((const Participant *) lfirst(b_cell))->member;

	if (a->instance != NULL && b->instance != NULL)
		return strcmp(a->instance, b->instance);
	if (a->instance != NULL || b->instance != NULL)
		return a->instance != NULL ? -1 : 1;
	return compare_int64(a->id, b->id);
}

/* Adds a subscription's members to the roster, and returns how many. */
static int
enrol_members(GroupPlan *plan, const TopicSubscription *subscription)
{
	Member	   member = {.subscription = subscription->id};
	StoreScan *scan = store_scan(&member_table, "member_by_load", &member, 1, NULL);
	List	  *cohort = NIL;
	ListCell  *cell;

	while (store_scan_next(scan, &member))
		cohort = lappend(cohort, participant_adopt(plan->rebalance, &member));
	store_scan_end(scan);

	list_sort(cohort, compare_members);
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

/* Numbers the distinct ones of these topics, and their partitions. */
static void
enrol_topics(GroupPlan *plan, List *topics)
{
	int		 *first = palloc((list_length(topics) + 1) * sizeof(int));
	size_t	  npartitions = 0;
	ListCell *cell;

	if (topics != NIL)
		qsort(topics->elements, list_length(topics), sizeof(ListCell), compare_topics);
	foreach (cell, topics)
		if (plan->topics == NIL || compare_topics(cell, list_last_cell(plan->topics)) != 0)
		{
			first[list_length(plan->topics)] = (int) npartitions;
			npartitions += ((const Topic *) lfirst(cell))->partitions;
			plan->topics = lappend(plan->topics, lfirst(cell));
		}

	/* Only a join or a topic's growth can get here, and its caller rolls back. */
	if (plan->left_out + npartitions > GROUP_MAX_PARTITIONS)
		raise_unless_ok(
			fail_with_hint(RESULT_PAST_LIMIT, "Spread the topics over several groups.",
						   "a group would read %zu partitions, more than the limit of %d",
						   plan->left_out + npartitions, GROUP_MAX_PARTITIONS));
	plan->claims = palloc0(mul_size(npartitions, sizeof(Claim)));
	plan->member_of = palloc(npartitions * sizeof(int));
	plan->roster.ntopics = list_length(plan->topics);
	plan->roster.first_partition = first;
	first[plan->roster.ntopics] = (int) npartitions;
	plan->rebalance->census.partitions = plan->left_out + (int) npartitions;
}

/* The topic's number in the roster, or -1. */
static int
topic_position(const GroupPlan *plan, int64 id)
{
	ListCell		key = {.ptr_value = &(Topic){.id = id}};
	const ListCell *found = plan->topics == NIL
								? NULL
								: bsearch(&key, plan->topics->elements, list_length(plan->topics),
										  sizeof(ListCell), compare_topics);

	return found ? list_cell_number(plan->topics, found) : -1;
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
	List   *subscriptions = subscriptions_of(plan->rebalance->census.group);
	int		ncohorts = list_length(subscriptions);
	Cohort *cohorts = palloc(ncohorts * sizeof(Cohort));
	List  **topics_of = palloc(ncohorts * sizeof(List *));
	List   *all_topics = NIL;

	for (int c = 0; c < ncohorts; c++)
	{
		topics_of[c] = topics_to_plan(plan, list_nth(subscriptions, c));
		all_topics = list_concat(all_topics, topics_of[c]);
	}
	enrol_topics(plan, all_topics);

	for (int c = 0; c < ncohorts; c++)
	{
		int	 ntopics = list_length(topics_of[c]);
		int *topics = palloc(ntopics * sizeof(int));

		for (int i = 0; i < ntopics; i++)
			topics[i] = topic_position(plan, ((const Topic *) list_nth(topics_of[c], i))->id);
		cohorts[c] = (Cohort){enrol_members(plan, list_nth(subscriptions, c)), ntopics, topics};
	}
	plan->roster.ncohorts = ncohorts;
	plan->roster.cohorts = cohorts;
}

/* Where the assignor should think a partition is: with its owner if its target has gone. */
static int
previous_position(Rebalance *rebalance, const Claim *claim)
{
	int position = claim->target ? participant_get(rebalance, claim->target)->position : NOBODY;

	if (position != NOBODY || claim->pooled)
		return position;
	return participant_get(rebalance, claim->owner)->position;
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
		int topic = topic_position(plan, claim.topic);

		if (topic >= 0)
		{
			int partition = plan->roster.first_partition[topic] + claim.partition;

			plan->claims[partition] = claim;
			plan->member_of[partition] = previous_position(plan->rebalance, &claim);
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
		apply_to_topic(plan, list_nth(plan->topics, i), plan->roster.first_partition[i]);
}

void
plan_whole_group(Rebalance *rebalance)
{
	carry_out(&(GroupPlan){.rebalance = rebalance});
}

void
plan_one_topic(Rebalance *rebalance, const Topic *topic, int32 counted)
{
	carry_out(&(GroupPlan){
		.rebalance = rebalance, .only = topic, .left_out = rebalance->census.partitions - counted});
}
