/*
 * Planning for a member or topic that came or went where all subscribe alike, from a few members.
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
#include "group/plan.h"

typedef struct Handful
{
	int			  count;
	Participant **members;
	int			 *surpluses;
} Handful;

/* Shares the members' loads and the unassigned partitions among them, so far only on paper. */
static Handful
even_out(List *members, int unassigned)
{
	int		count = list_length(members);
	Handful handful = {count, palloc(count * sizeof(Participant *)), palloc(count * sizeof(int))};
	int		total = unassigned;

	for (int i = 0; i < count; i++)
	{
		handful.members[i] = list_nth(members, i);
		handful.members[i]->position = i;
		handful.surpluses[i] = handful.members[i]->member.load;
		total += handful.surpluses[i];
	}
	loads_to_surpluses(handful.surpluses, count, total);
	return handful;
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
	scan = claims_targeted_at(giver);
	for (int given = debt; given < count && store_scan_next(scan, &claim); given++)
		claim_pool(rebalance, &claim, taker);
	store_scan_end(scan);
}

static void
share_among(Rebalance *rebalance, List *members)
{
	Handful handful = even_out(members, 0);
	int	   *surpluses = handful.surpluses;
	int		taker = 0;

	for (int giver = 0; giver < handful.count; giver++)
		while (surpluses[giver] > 0)
		{
			int count;

			while (surpluses[taker] >= 0)
				taker++;
			count = Min(surpluses[giver], -surpluses[taker]);
			give(rebalance, handful.members[giver], count, handful.members[taker]);
			surpluses[giver] -= count;
			surpluses[taker] += count;
		}
}

void
plan_even_arrival(Rebalance *rebalance, Participant *newcomer)
{
	const Census *census = &rebalance->census;
	int			  others = census->members - 1;

	/* The newcomer is not among them: if anything is to move, each of the others has a load. */
	List *givers = participants_by_load(rebalance, newcomer->member.subscription,
										Min(census->partitions / census->members, others),
										census->partitions / others + 1, true);

	share_among(rebalance, lappend(givers, newcomer));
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
plan_even_departure(Rebalance *rebalance, Participant *departed)
{
	const Census *census = &rebalance->census;
	Handful		  takers;
	List		 *orphans;
	ListCell	 *cell;
	int			  next = 0;

	if (departed->member.load == 0)
		return;
	takers = even_out(participants_by_load(rebalance, departed->member.subscription,
										   departed->member.load,
										   census->partitions / (census->members + 1), false),
					  departed->member.load);
	pass_on_debt(rebalance, &takers, departed->member.owed);
	orphans = store_scan_all(claims_targeted_at(departed), sizeof(Claim));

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

void
plan_even_growth(Rebalance *rebalance, int64 subscription, const Topic *topic, int32 former_size)
{
	Census *census = &rebalance->census;
	int		count = topic->partitions - former_size;
	int32	number = former_size;
	Handful takers = even_out(participants_by_load(rebalance, subscription, count,
												   census->partitions / census->members, false),
							  count);

	for (int i = 0; i < takers.count; i++)
		for (int wanted = -takers.surpluses[i]; wanted > 0; wanted--)
			claim_grant(rebalance,
						&(Claim){.group = census->group, .topic = topic->id, .partition = number++},
						takers.members[i]);
	census->partitions += count;
	offsets_provide(census->group, topic);
}

/* Evens out those who have lost with as many of the fullest. */
void
plan_even_loss(Rebalance *rebalance, int lost)
{
	const Census	  *census = &rebalance->census;
	const Participant *loser = linitial(rebalance->changed);
	List			  *fullest = participants_by_load(rebalance, loser->member.subscription,
													  lost + list_length(rebalance->changed),
													  (census->partitions + lost) / census->members + 1, true);
	List			  *others = NIL;
	ListCell		  *cell;

	foreach (cell, fullest)
		if (!((const Participant *) lfirst(cell))->changed)
			others = lappend(others, lfirst(cell));
	share_among(rebalance, list_concat(others, rebalance->changed));
}
