/*
 * Removing emptied containers and TTL nodes.
 *
 * Every childless node of those kinds has a sweep_at that is no later than when it must go. Writers
 * set it only when it is missing, so that their updates stay HOT; when it turns out to be early,
 * the sweep moves or clears it.
 */
#include "postgres.h"

#include "base/database.h"
#include "tree/internal.h"

/* Spares the parent of a busy lock from being deleted and made again between two holders. */
#define CONTAINER_LINGER_MS 500

#define BATCH 256
#define PATIENCE_MS 5
#define RETRY_MS 50

static bool
is_sweepable(const TreeNode *node)
{
	return node->num_children == 0 &&
		   (node->ttl_ms != 0 || (node->container && node->children_created > 0));
}

static TimestampTz
end_of_ttl(const TreeNode *node)
{
	return TimestampTzPlusMilliseconds(node->modified_at, node->ttl_ms);
}

void
sweep_schedule(TreeNode *node)
{
	if (node->sweep_at != 0 || !is_sweepable(node))
		return;
	node->sweep_at = node->container
						 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CONTAINER_LINGER_MS)
						 : end_of_ttl(node);
	duty_request_at_commit(DUTY_SWEEP, clock_at(node->sweep_at));
}

static bool
must_go(const TreeNode *node, TimestampTz now)
{
	return is_sweepable(node) && (node->container || end_of_ttl(node) <= now);
}

/* A node that this leaves as it was is met again by the next pass. */
static void
sweep_node(Caller *caller, const TreeNode *seen, TimestampTz now)
{
	bool	 needs_parent = must_go(seen, now);
	TreeNode parent;
	TreeNode node;

	if (needs_parent && node_lock_parent(caller, seen->path, &parent) != RESULT_OK)
		return;
	if (tree_lock(caller, seen->path, &node) != RESULT_OK || node.sweep_at != seen->sweep_at)
		return;

	if (!must_go(&node, now))
	{
		node.sweep_at = 0;
		sweep_schedule(&node);
		store_update(&node_table, &node);
	}
	else if (needs_parent)
		delete_leaf(caller, &parent, &node, DELETED_ALONE);
}

static StoreScan *
scan_after(TimestampTz time)
{
	StoreScan *scan = store_scan(&node_table, "node_by_sweep_at", NULL, 0, NULL);

	store_scan_bound(scan, BTGreaterStrategyNumber, &(TreeNode){.sweep_at = time});
	return scan;
}

Moment
tree_sweep(void)
{
	/* A pass goes on from batch to batch, so that nodes which are held hide no others. */
	static TimestampTz passed = DT_NOBEGIN;

	Caller		caller = {.privileged = true, .patience_ms = PATIENCE_MS};
	TimestampTz now = GetCurrentTimestamp();
	StoreScan  *scan = scan_after(passed);
	int			count = 0;
	TreeNode	node;

	for (; count < BATCH && store_scan_next(scan, &node) && node.sweep_at <= now; count++)
	{
		sweep_node(&caller, &node, now);
		passed = node.sweep_at;
	}
	store_scan_end(scan);
	if (count == BATCH)
		return MOMENT_AT_ONCE;

	passed = DT_NOBEGIN;
	if (!store_scan_first(scan_after(passed), &node))
		return MOMENT_NEVER;
	return node.sweep_at <= now ? clock_after_ms(RETRY_MS) : clock_at(node.sweep_at);
}
