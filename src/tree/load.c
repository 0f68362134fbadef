/*
 * Loading an exact copy of another tree.
 *
 * A transaction keeps its records in memory, and a tree can be of any size. So once they pass a
 * bound, one RECORD_UNLOGGED stands for the rest of the load.
 */
#include "postgres.h"

#include "base/xact.h"
#include "log/changelog.h"
#include "tree/copy.h"
#include "tree/internal.h"
#include "utils/memutils.h"

#define MAX_LOGGED_BYTES ((size_t) 8 * 1024 * 1024)

/* The path of this transaction's latest RECORD_UNLOGGED, or NULL. */
static const char *unlogged_top;

static void
forget_unlogged_top(Datum unused)
{
	unlogged_top = NULL;
}

static void
log_change(const TreeLoad *load, RecordKind kind, const TreeNode *node, int64 revision)
{
	static const XactAction forget = {NULL, forget_unlogged_top, forget_unlogged_top};

	if (changelog_pending_length() < MAX_LOGGED_BYTES)
		node_log_change(kind, node, revision);
	else if (unlogged_top == NULL || strcmp(unlogged_top, load->top) != 0)
	{
		xact_defer(&forget, 0);
		changelog_append(&(Record){.kind = RECORD_UNLOGGED, .text = load->top});
		unlogged_top = MemoryContextStrdup(TopTransactionContext, load->top);
	}
}

static void
take_over(TreeNode *node, const TreeNode *original)
{
	node->created_at = original->created_at;
	node->modified_at = original->modified_at;
	node->version = original->version;
	node->children_version = original->children_version;
	node->acl_version = original->acl_version;
	node_replace_data(node, original->data.tail);
	if (original->acl != NULL)
		node->acl = original->acl;

	/* The root keeps the children that it had, whose names must not be given out again. */
	node->children_created = Max(node->children_created, original->children_created);
}

static CoordResult
load_root(const TreeLoad *load, const TreeNode *original)
{
	TreeNode root;

	RETURN_UNLESS_OK(tree_lock(load->caller, "/", &root));
	take_over(&root, original);
	root.modified_rev = node_draw_revision(load->caller);
	store_update(&node_table, &root);
	log_change(load, RECORD_CHANGED, &root, root.modified_rev);
	return RESULT_OK;
}

static CoordResult
insert_copy(const TreeLoad *load, const TreeNode *parent, const TreeNode *original)
{
	TreeNode node = node_key(original->path);

	RETURN_UNLESS_OK(node_check_vacancy(parent, node.path));
	node.acl = parent->acl;
	take_over(&node, original);
	node.created_rev = node.modified_rev = node.children_rev = node_draw_revision(load->caller);
	store_insert(&node_table, &node);
	log_change(load, RECORD_CREATED, &node, node.created_rev);
	return RESULT_OK;
}

/* The top's parent is no copy, so it counts its new child as any other. */
static CoordResult
load_top(const TreeLoad *load, const TreeNode *original)
{
	NodeSpec spec = {.path = tree_parent_path(load->top), .parents = true};
	TreeNode parent;
	bool	 made;

	RETURN_UNLESS_OK(tree_lock_or_create(load->caller, &spec, &parent, &made));
	RETURN_UNLESS_OK(insert_copy(load, &parent, original));
	node_count_child(&parent, +1, node_draw_revision(load->caller));
	return RESULT_OK;
}

CoordResult
tree_load(TreeLoad *load, const TreeNode *original)
{
	const char *parent_path = tree_parent_path(original->path);

	if (!store_is_owner(load->caller))
		return fail_with_hint(RESULT_NOT_ALLOWED, "Connect as the extension's owner.",
							  "permission denied to load nodes");
	if (!path_within(original->path, load->top))
		return fail(RESULT_BAD_ARGUMENT, "node \"%s\" is not within \"%s\"", original->path,
					load->top);
	RETURN_UNLESS_OK(node_check_data(original->path, original->data.tail));

	if (strcmp(original->path, load->top) == 0)
	{
		tree_load_finish(load);
		return path_is_root(load->top) ? load_root(load, original) : load_top(load, original);
	}
	if (load->added == 0 || strcmp(load->parent.path, parent_path) != 0)
	{
		tree_load_finish(load);
		RETURN_UNLESS_OK(tree_lock(load->caller, parent_path, &load->parent));
	}
	RETURN_UNLESS_OK(insert_copy(load, &load->parent, original));
	load->added++;
	return RESULT_OK;
}

/* One update for a run of siblings. The parent's other counters came with it. */
void
tree_load_finish(TreeLoad *load)
{
	TreeNode *parent = &load->parent;

	if (load->added == 0)
		return;
	parent->num_children += load->added;
	parent->children_rev = node_draw_revision(load->caller);
	store_update(&node_table, parent);
	log_change(load, RECORD_CHILDREN, parent, parent->children_rev);
	load->added = 0;
}
