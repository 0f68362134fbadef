/* Reading a node, its children, a subtree and a session's nodes. */
#include "postgres.h"

#include "base/scratch.h"
#include "tree/internal.h"
#include "utils/snapmgr.h"

static const char *
verb_of(int permissions)
{
	if (permissions & PERMIT_READ)
		return "read";
	if (permissions & PERMIT_WRITE)
		return "write";
	if (permissions & PERMIT_CREATE)
		return "create children of";
	return permissions & PERMIT_DELETE ? "delete children of" : "change the ACL of";
}

CoordResult
tree_permit(const Caller *caller, const TreeNode *node, int permissions)
{
	if (!acl_permits(node->acl, caller, permissions))
		return fail_with_hint(
			RESULT_NOT_ALLOWED,
			"Someone with the permission \"a\" on it can grant that with coord.set_acl.",
			"permission denied to %s node \"%s\"", verb_of(permissions), node->path);
	return RESULT_OK;
}

CoordResult
tree_get(const Caller *caller, const char *path, int permissions, TreeNode *node)
{
	if (!tree_find(caller, path, node))
		return node_missing(path);
	return tree_permit(caller, node, permissions);
}

/* The nodes at one depth below top, from those after top/after on. */
static StoreScan *
scan_level(const char *top, int depth, const char *after, Snapshot snapshot)
{
	const char *stem = path_is_root(top) ? "" : top;
	TreeNode	low = {.depth = (int16) depth, .path = psprintf("%s/%s", stem, after)};
	TreeNode	high = {.path = psprintf("%s%c", stem, '/' + 1)};
	StoreScan  *scan = store_scan(&node_table, NULL, &low, 1, snapshot);

	store_scan_bound(scan, BTGreaterStrategyNumber, &low);
	store_scan_bound(scan, BTLessStrategyNumber, &high);
	return scan;
}

bool
node_visit_scan(StoreScan *scan, NodeVisitor visit, void *argument)
{
	MemoryContext scratch = scratch_begin();
	bool		  more = false;
	TreeNode	  node;

	while (store_scan_next(scan, &node) && (more = visit(&node, argument)))
		MemoryContextReset(scratch);
	scratch_end(scratch);
	store_scan_end(scan);
	return more;
}

CoordResult
tree_children(const Caller *caller, const char *path, const char *after, TreeNode *parent,
			  NodeVisitor visit, void *argument)
{
	Caller		reader = *caller;
	CoordResult result;

	reader.snapshot = caller->snapshot ? RegisterSnapshot(caller->snapshot) : store_snapshot();
	result = tree_get(&reader, path, PERMIT_READ, parent);
	if (result == RESULT_OK && parent->num_children > 0)
		node_visit_scan(scan_level(path, parent->depth + 1, after ? after : "", reader.snapshot),
						visit, argument);
	UnregisterSnapshot(reader.snapshot);
	return result;
}

void
tree_child_paths(const Caller *caller, const char *path, NodeVisitor visit, void *argument)
{
	StoreScan *scan = scan_level(path, path_depth(path) + 1, "", caller->snapshot);

	store_scan_keys_only(scan);
	node_visit_scan(scan, visit, argument);
}

static bool
count_children(const TreeNode *node, void *count)
{
	*(int64 *) count += node->num_children;
	return true;
}

/* Each level is counted from the one above, so the deepest, usually the widest, is never read. */
int64
tree_count_below(const Caller *caller, const char *path)
{
	TreeNode node;
	int64	 count = tree_find(caller, path, &node) ? node.num_children : 0;

	for (int depth = path_depth(path) + 1;
		 store_scan_first(scan_level(path, depth + 1, "", caller->snapshot), &node); depth++)
		node_visit_scan(scan_level(path, depth, "", caller->snapshot), count_children, &count);
	return count;
}

void
tree_subtree(const Caller *caller, const char *path, NodeVisitor visit, void *argument)
{
	TreeNode top;

	if (!tree_find(caller, path, &top) || !visit(&top, argument))
		return;
	for (int depth = top.depth + 1;
		 node_visit_scan(scan_level(path, depth, "", caller->snapshot), visit, argument); depth++)
		;
}

StoreScan *
node_scan_session(int64 session, Snapshot snapshot)
{
	return store_scan(&node_table, "node_by_session", &(TreeNode){.session = session}, 1, snapshot);
}

List *
tree_ephemerals(const Caller *caller, int64 session)
{
	return store_scan_all(node_scan_session(session, caller->snapshot), sizeof(TreeNode));
}
