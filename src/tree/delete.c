/* Deleting a node or a subtree. */
#include "postgres.h"

#include "base/scratch.h"
#include "tree/internal.h"

CoordResult
delete_prepare(Caller *caller, const TreeNode *node)
{
	if (node->session != 0)
		RETURN_UNLESS_OK(tree_observer->deleting(caller, node));
	return RESULT_OK;
}

void
delete_leaf(Caller *caller, TreeNode *parent, const TreeNode *node, Deletion deletion)
{
	int64 revision = node_draw_revision(caller);

	blob_delete(&node->data);
	store_delete(&node_table, node);
	node_log_change(RECORD_DELETED, node, revision);
	if (deletion == DELETED_WITH_PARENT)
		node_count_child_unwritten(parent, -1, revision);
	else
		node_count_child(parent, -1, revision);

	if (node->session != 0)
		tree_observer->deleted(caller, node, deletion);
}

static CoordResult
prepare_in_subtree(Caller *caller, const TreeNode *node)
{
	if (node->num_children > 0)
		RETURN_UNLESS_OK(tree_permit(caller, node, PERMIT_DELETE));
	return delete_prepare(caller, node);
}

/* Deletes the last of the first "count" paths and its siblings, and returns how many are left. */
static int
delete_last_family(Caller *caller, List *paths, int count)
{
	TreeNode	  parent = node_held(tree_parent_path(list_nth(paths, count - 1)));
	MemoryContext scratch = scratch_begin();

	do
	{
		TreeNode node = node_held(list_nth(paths, --count));

		delete_leaf(caller, &parent, &node, count > 0 ? DELETED_WITH_PARENT : DELETED_ALONE);
		MemoryContextReset(scratch);
	} while (count > 0 && strcmp(tree_parent_path(list_nth(paths, count - 1)), parent.path) == 0);
	scratch_end(scratch);
	return count;
}

static CoordResult
delete_subtree(Caller *caller, const char *path, int64 *removed)
{
	MemoryContext scratch;
	List		 *paths;

	RETURN_UNLESS_OK(node_lock_subtree(caller, path, prepare_in_subtree, &paths));
	scratch = scratch_begin();

	/* Deepest first, so that watchers see what deleting by hand would show them. */
	for (int left = list_length(paths); left > 0; MemoryContextReset(scratch))
		left = delete_last_family(caller, paths, left);
	scratch_end(scratch);
	*removed = list_length(paths);
	return RESULT_OK;
}

CoordResult
tree_delete(Caller *caller, const char *path, int32 version, bool recursive, int64 *removed)
{
	TreeNode	parent;
	TreeNode	node;
	CoordResult result;

	if (path_is_root(path))
		return fail_with_hint(RESULT_BAD_ARGUMENT, "Delete its children instead.",
							  "node \"/\" cannot be deleted");
	result = tree_lock(caller, tree_parent_path(path), &parent);
	RETURN_UNLESS_OK(result == RESULT_NO_NODE ? node_missing(path) : result);
	RETURN_UNLESS_OK(tree_permit(caller, &parent, PERMIT_DELETE));
	RETURN_UNLESS_OK(tree_lock(caller, path, &node));
	RETURN_UNLESS_OK(node_check_version(&node, version));
	if (node.num_children > 0 && recursive)
		return delete_subtree(caller, path, removed);
	if (node.num_children > 0)
		return fail(RESULT_NOT_EMPTY, "node \"%s\" has children", path);

	RETURN_UNLESS_OK(delete_prepare(caller, &node));
	delete_leaf(caller, &parent, &node, DELETED_ALONE);
	*removed = 1;
	return RESULT_OK;
}
