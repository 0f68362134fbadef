/* Choosing the way of planning that reads least. */
#include "postgres.h"

#include "group/plan.h"

Assignor
assignor_named(const char *name)
{
	if (strcmp(name, ASSIGNOR_UNIFORM) == 0)
		return assign_uniform;
	return strcmp(name, ASSIGNOR_RANGE) == 0 ? assign_range : NULL;
}

static bool
cuts_ranges(const Census *census)
{
	return assignor_named(census->assignor) == assign_range;
}

static bool
is_even(const Census *census)
{
	return census->subscriptions == 1 && assignor_named(census->assignor) == assign_uniform;
}

bool
group_is_mixed(const Census *census)
{
	return census->subscriptions > 1 && assignor_named(census->assignor) == assign_uniform;
}

/* Ranges go to the first members, so one that comes after a member that has none changes none. */
static bool
follows_idle_member(const Member *newcomer)
{
	Member	   idle = {.subscription = newcomer->subscription, .load = 0};
	StoreScan *scan = store_scan(&member_table, "member_by_load", &idle, 2, NULL);
	bool	   follows = false;

	while (!follows && store_scan_next(scan, &idle))
		follows = member_compare(&idle, newcomer) < 0;
	store_scan_end(scan);
	return follows;
}

void
plan_arrival(Rebalance *rebalance, Participant *newcomer, bool with_subscription)
{
	const Census *census = &rebalance->census;

	if (cuts_ranges(census) && follows_idle_member(&newcomer->member))
		return;
	if (is_even(census) && !with_subscription)
		plan_even_arrival(rebalance, newcomer);
	else if (!group_is_mixed(census) || !plan_mixed_arrival(rebalance, newcomer))
		plan_whole_group(rebalance);
}

void
plan_departure(Rebalance *rebalance, Participant *departed, bool with_subscription)
{
	const Census *census = &rebalance->census;

	if (cuts_ranges(census) && departed->member.load == 0)
		return;
	if (is_even(census) && !with_subscription)
		plan_even_departure(rebalance, departed);
	else if (!group_is_mixed(census) || !plan_mixed_departure(rebalance, departed))
		plan_whole_group(rebalance);
}

void
plan_growth(Rebalance *rebalance, int64 subscription, const Topic *topic, int32 former_size)
{
	const Census *census = &rebalance->census;

	if (cuts_ranges(census))
		plan_one_topic(rebalance, topic, former_size);
	else if (is_even(census) &&
			 census->partitions + topic->partitions - former_size <= GROUP_MAX_PARTITIONS)
		plan_even_growth(rebalance, subscription, topic, former_size);
	else
		plan_whole_group(rebalance);
}

void
plan_drop(Rebalance *rebalance, const Topic *topic)
{
	bool pooled;
	int	 lost = claims_drop_topic(rebalance, topic->id, &pooled);

	rebalance->census.partitions -= lost;
	if (lost == 0 || cuts_ranges(&rebalance->census))
		return;
	if (is_even(&rebalance->census) && !pooled)
		plan_even_loss(rebalance, lost);
	else
		plan_whole_group(rebalance);
}
