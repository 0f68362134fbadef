/*
 * Keeping the planner from taking one of our tables for empty.
 *
 * It multiplies a table's present pages by the rows to a page that it last saw. Members, claims and
 * locks all go when their clients stop, and come back by the thousand before the next ANALYZE. With
 * no rows expected, every plan looks free, and a view compares each row with every other.
 */
#include "postgres.h"

#include "optimizer/plancat.h"
#include "store/store.h"
#include "utils/lsyscache.h"

/* Our pages hold more. Too high a guess only favours indexes. */
#define ASSUMED_ROWS_PER_PAGE 20

static get_relation_info_hook_type next_hook;

static void
correct_estimate(PlannerInfo *root, Oid table, bool inherited, RelOptInfo *relation)
{
	if (relation->tuples < relation->pages && get_rel_namespace(table) == store_installation())
	{
		ListCell *index;

		relation->tuples = (double) relation->pages * ASSUMED_ROWS_PER_PAGE;
		foreach (index, relation->indexlist)
			lfirst_node(IndexOptInfo, index)->tuples = relation->tuples;
	}
	if (next_hook != NULL)
		next_hook(root, table, inherited, relation);
}

void
store_estimates_init(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = correct_estimate;
}
