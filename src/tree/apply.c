/* Making a subtree what a list of nodes says, by ordinary writes and only where it differs. */
#include "postgres.h"

#include "base/scratch.h"
#include "tree/copy.h"
#include "tree/internal.h"

static const char *
path_of(const ListCell *wanted)
{
	return ((const WantedNode *) lfirst(wanted))->spec.path;
}

static int
compare_wanted(const ListCell *a, const ListCell *b)
{
	return path_compare(path_of(a), path_of(b));
}

static int
compare_with_wanted(const void *path, const void *wanted)
{
	return path_compare(path, path_of(wanted));
}

/* The ACL goes first, since it decides who may read the new data in the change log. */
static CoordResult
update_node(Caller *caller, const NodeSpec *spec, TreeNode *node, bool *touched)
{
	RETURN_UNLESS_OK(tree_permit(caller, node, PERMIT_READ));
	if (node->session != 0)
		return fail_with_hint(RESULT_NODE_EXISTS, "Wait until it is gone, or delete it.",
							  "node \"%s\" already exists and is ephemeral", node->path);
	if (spec->acl != NULL && !acl_equals(node->acl, spec->acl))
	{
		*touched = true;
		RETURN_UNLESS_OK(tree_set_acl(caller, spec->path, spec->acl, ANY_VERSION, false, node));
	}
	if (!blob_equals(&node->data, spec->data))
	{
		*touched = true;
		RETURN_UNLESS_OK(tree_set(caller, spec->path, spec->data, ANY_VERSION, node));
	}
	return RESULT_OK;
}

static CoordResult
apply_node(Caller *caller, const WantedNode *wanted, bool *touched)
{
	TreeNode node;

	RETURN_UNLESS_OK(tree_lock_or_create(caller, &wanted->spec, &node, touched));
	return *touched ? RESULT_OK : update_node(caller, &wanted->spec, &node, touched);
}

static CoordResult
raise_counter(Caller *caller, const WantedNode *wanted)
{
	TreeNode node = node_held(wanted->spec.path);

	if (node.children_created >= wanted->next_suffix)
		return RESULT_OK;
	RETURN_UNLESS_OK(tree_permit(caller, &node, PERMIT_CREATE));
	node.children_created = wanted->next_suffix;
	sweep_schedule(&node);
	store_update(&node_table, &node);
	return RESULT_OK;
}

static CoordResult
prune_node(Caller *caller, List *wanted, const char *path, int64 *touched)
{
	TreeNode node;
	int64	 removed;

	if (bsearch(path, wanted->elements, wanted->length, sizeof(ListCell), compare_with_wanted))
		return RESULT_OK;
	node = node_held(path);
	if (node.session != 0 || node.num_children > 0)
		return RESULT_OK;
	(*touched)++;
	return tree_delete(caller, path, ANY_VERSION, false, &removed);
}

static CoordResult
permit_reading(Caller *caller, const TreeNode *node)
{
	return node->session != 0 ? RESULT_OK : tree_permit(caller, node, PERMIT_READ);
}

/* Runs in a context of its own, which it resets after each node. */
static CoordResult
apply_all(Caller *caller, List *wanted, List *existing, int64 *touched)
{
	ListCell *cell;

	foreach (cell, wanted)
	{
		bool changed;

		RETURN_UNLESS_OK(apply_node(caller, lfirst(cell), &changed));
		*touched += changed;
		MemoryContextReset(CurrentMemoryContext);
	}

	/* Only now, because making the children has moved the counters too. */
	foreach (cell, wanted)
	{
		if (((const WantedNode *) lfirst(cell))->next_suffix > 0)
			RETURN_UNLESS_OK(raise_counter(caller, lfirst(cell)));
		MemoryContextReset(CurrentMemoryContext);
	}
	for (int i = list_length(existing) - 1; i >= 0; i--)
	{
		RETURN_UNLESS_OK(prune_node(caller, wanted, list_nth(existing, i), touched));
		MemoryContextReset(CurrentMemoryContext);
	}
	return RESULT_OK;
}

CoordResult
tree_apply(Caller *caller, List *wanted, bool prune, int64 *touched)
{
	List		 *existing = NIL;
	MemoryContext scratch;
	CoordResult	  result;

	/* This is the order of locks, and puts parents first. */
	list_sort(wanted, compare_wanted);
	((WantedNode *) linitial(wanted))->spec.parents = true;
	if (prune)
		RETURN_UNLESS_OK(
			node_lock_subtree(caller, path_of(list_head(wanted)), permit_reading, &existing));

	*touched = 0;
	scratch = scratch_begin();
	store_begin_gathering();
	result = apply_all(caller, wanted, existing, touched);
	store_end_gathering();
	scratch_end(scratch);
	return result;
}
