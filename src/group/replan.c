/*
 * Planning for one member or topic that came or went, without reading the whole group.
 *
 * When all members have the same subscription and the uniform assignor, their loads differ by at
 * most one. If n partitions must move, only the n fullest members can have to give, or the n
 * emptiest to take, so evening out those few evens out the group.
 *
 * In such a group it does not matter who gets which partition, so those on their way are pooled.
 * Its members are always owed as many as are pooled.
 */
#include "postgres.h"

#include "group/member.h"
#include "group/offset.h"

typedef struct Handful
{
	int			  count;
	Participant **members;
	int			 *surpluses;
} Handful;

static bool
is_even(const Census *census)
{
	return census->subscriptions == 1 && assignor_named(census->assignor) == assign_uniform;
}

static bool
cuts_topics_apart(const Census *census)
{
	return assignor_named(census->assignor) == assign_range;
}

/*
 * Up to "most" members of the subscription but the one with the id "except", from the given load
 * on, with room for as many more as the rebalance has changed. The bound skips the index entries
 * that earlier rebalances have left behind.
 */
static Handful
gather(Rebalance *rebalance, int64 subscription, int64 except, int most, int32 load, bool downwards)
{
	Member	   member = {.subscription = subscription, .load = load};
	StoreScan *scan = store_scan(&member_table, "member_by_load", &member, 1, NULL);
	int		   room = most + list_length(rebalance->changed);
	Handful	   handful = {.members = palloc(room * sizeof(Participant *)),
						  .surpluses = palloc(room * sizeof(int))};

	store_scan_bound(scan, downwards ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber,
					 &member);
	if (downwards)
		store_scan_backward(scan);
	while (handful.count < most && store_scan_next(scan, &member))
		if (member.id != except)
			handful.members[handful.count++] = participant_adopt(rebalance, &member);
	store_scan_end(scan);
	return handful;
}

static void
even_out(Handful *handful, int unassigned)
{
	int total = unassigned;

	for (int i = 0; i < handful->count; i++)
	{
		handful->members[i]->position = i;
		handful->surpluses[i] = handful->members[i]->member.load;
		total += handful->surpluses[i];
	}
	loads_to_surpluses(handful->surpluses, handful->count, total);
}

/*
 * Those that have not reached the member yet come first, since moving them disturbs nobody. The
 * rest go by partition before topic, so that each topic is spread over the members.
 */
static StoreScan *
scan_targeted_at(const Participant *member)
{
	return store_scan(&claim_table, "claim_by_target", &(Claim){.target = member->id}, 1, NULL);
}

static void
give(Rebalance *rebalance, Participant *giver, int count, Participant *taker)
{
	int		   debt = Min(count, giver->member.owed);
	StoreScan *scan;
	Claim	   claim;

	participant_owe(rebalance, giver, -debt);
	participant_owe(rebalance, taker, debt);
	if (debt == count)
		return;
	scan = scan_targeted_at(giver);
	for (int given = debt; given < count && store_scan_next(scan, &claim); given++)
		claim_pool(rebalance, &claim, taker);
	store_scan_end(scan);
}

static void
share_among(Rebalance *rebalance, Handful *handful)
{
	int *surpluses = handful->surpluses;
	int	 taker = 0;

	even_out(handful, 0);
	for (int giver = 0; giver < handful->count; giver++)
		while (surpluses[giver] > 0)
		{
			int count;

			while (surpluses[taker] >= 0)
				taker++;
			count = Min(surpluses[giver], -surpluses[taker]);
			give(rebalance, handful->members[giver], count, handful->members[taker]);
			surpluses[giver] -= count;
			surpluses[taker] += count;
		}
}

void
plan_arrival(Rebalance *rebalance, Participant *newcomer)
{
	const Census *census = &rebalance->census;
	int			  others = census->members - 1;
	Handful		  givers;

	if (!is_even(census))
	{
		plan_whole_group(rebalance);
		return;
	}
	givers = gather(rebalance, newcomer->member.subscription, newcomer->id,
					Min(census->partitions / census->members, others),
					census->partitions / others + 1, true);
	givers.members[givers.count++] = newcomer;
	share_among(rebalance, &givers);
}

/* Lets a member keep up to "most" of the partitions that it was to pool. Returns how many. */
static int
keep_pooled(Rebalance *rebalance, Participant *owner, int most)
{
	StoreScan *scan = member_scan_all_claims(owner->id, NULL);
	Claim	   claim;
	int		   kept = 0;

	while (kept < most && store_scan_next(scan, &claim))
		if (claim.pooled)
		{
			claim_retarget(rebalance, &claim, owner);
			kept++;
		}
	store_scan_end(scan);
	return kept;
}

/* Passes on what the departed member was owed, first to those who can pay themselves. */
static void
pass_on_debt(Rebalance *rebalance, Handful *takers, int debt)
{
	for (int i = 0; i < takers->count && debt > 0; i++)
	{
		int kept = keep_pooled(rebalance, takers->members[i], Min(debt, -takers->surpluses[i]));

		takers->surpluses[i] += kept;
		debt -= kept;
	}
	for (int i = 0; i < takers->count && debt > 0; i++)
	{
		int share = Min(debt, -takers->surpluses[i]);

		participant_owe(rebalance, takers->members[i], share);
		takers->surpluses[i] += share;
		debt -= share;
	}
}

void
plan_departure(Rebalance *rebalance, Participant *departed)
{
	const Census *census = &rebalance->census;
	Handful		  takers;
	List		 *orphans;
	ListCell	 *cell;
	int			  next = 0;

	if (!is_even(census))
	{
		plan_whole_group(rebalance);
		return;
	}
	if (departed->member.load == 0)
		return;
	takers = gather(rebalance, departed->member.subscription, departed->id,
					Min(departed->member.load, census->members),
					census->partitions / (census->members + 1), false);
	even_out(&takers, departed->member.load);
	pass_on_debt(rebalance, &takers, departed->member.owed);
	orphans = store_scan_all(scan_targeted_at(departed), sizeof(Claim));

	/* What has not left its owner yet stays there, if the owner has room. */
	foreach (cell, orphans)
	{
		Participant *owner = participant_get(rebalance, ((const Claim *) lfirst(cell))->owner);

		if (owner->position != NOBODY && takers.surpluses[owner->position] < 0)
		{
			takers.surpluses[owner->position]++;
			claim_retarget(rebalance, lfirst(cell), owner);
		}
	}
	foreach (cell, orphans)
		if (((const Claim *) lfirst(cell))->target == departed->id)
		{
			while (takers.surpluses[next] == 0)
				next++;
			takers.surpluses[next]++;
			claim_retarget(rebalance, lfirst(cell), takers.members[next]);
		}
}

static void
grant_new_partitions(Rebalance *rebalance, int64 subscription, const Topic *topic, int32 first)
{
	Census *census = &rebalance->census;
	int		count = topic->partitions - first;
	int32	number = first;
	Handful takers = gather(rebalance, subscription, 0, Min(count, census->members),
							census->partitions / census->members, false);

	even_out(&takers, count);
	for (int i = 0; i < takers.count; i++)
		for (int wanted = -takers.surpluses[i]; wanted > 0; wanted--)
			claim_grant(rebalance,
						&(Claim){.group = census->group, .topic = topic->id, .partition = number++},
						takers.members[i]);
	census->partitions += count;
	offsets_provide(census->group, topic);
}

void
plan_growth(Rebalance *rebalance, int64 subscription, const Topic *topic, int32 former_size)
{
	const Census *census = &rebalance->census;

	if (cuts_topics_apart(census))
		plan_one_topic(rebalance, topic, former_size);
	else if (is_even(census) &&
			 census->partitions + topic->partitions - former_size <= GROUP_MAX_PARTITIONS)
		grant_new_partitions(rebalance, subscription, topic, former_size);
	else
		plan_whole_group(rebalance);
}

/* Evens out the members that have just lost partitions with as many of the fullest. */
static void
make_up_for_loss(Rebalance *rebalance, int lost)
{
	const Census	  *census = &rebalance->census;
	const Participant *loser = linitial(rebalance->changed);
	Handful			   handful = gather(rebalance, loser->member.subscription, 0,
										Min(lost + list_length(rebalance->changed), census->members),
										(census->partitions + lost) / census->members + 1, true);
	int				   gathered = handful.count;
	ListCell		  *cell;

	handful.count = 0;
	for (int i = 0; i < gathered; i++)
		if (!handful.members[i]->changed)
			handful.members[handful.count++] = handful.members[i];
	foreach (cell, rebalance->changed)
		handful.members[handful.count++] = lfirst(cell);
	share_among(rebalance, &handful);
}

void
plan_drop(Rebalance *rebalance, const Topic *topic)
{
	bool pooled;
	int	 lost = claims_drop_topic(rebalance, topic->id, &pooled);

	rebalance->census.partitions -= lost;
	if (lost == 0 || cuts_topics_apart(&rebalance->census))
		return;
	if (is_even(&rebalance->census) && !pooled)
		make_up_for_loss(rebalance, lost);
	else
		plan_whole_group(rebalance);
}
