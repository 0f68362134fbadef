/* The table of nodes: finding and locking them, and the steps that all writes share. */
#include "postgres.h"

#include "base/counter.h"
#include "base/settings.h"
#include "base/tally.h"
#include "store/keylock.h"
#include "tree/internal.h"
#include "utils/builtins.h"

typedef struct SubtreeLocking
{
	Caller *caller;
	CoordResult (*check)(Caller *caller, const TreeNode *node);
	MemoryContext context;
	List		 *paths;
	CoordResult	  result;
} SubtreeLocking;

static const size_t node_columns[] = {
	offsetof(TreeNode, created_rev),  offsetof(TreeNode, modified_rev),
	offsetof(TreeNode, children_rev), offsetof(TreeNode, created_at),
	offsetof(TreeNode, modified_at),  offsetof(TreeNode, children_created),
	offsetof(TreeNode, version),	  offsetof(TreeNode, children_version),
	offsetof(TreeNode, acl_version),  offsetof(TreeNode, num_children),
	offsetof(TreeNode, depth),		  offsetof(TreeNode, container),
	offsetof(TreeNode, path),		  offsetof(TreeNode, acl),
	offsetof(TreeNode, session),	  offsetof(TreeNode, ttl_ms),
	offsetof(TreeNode, sweep_at),	  offsetof(TreeNode, data.id),
	offsetof(TreeNode, data.chunks),  offsetof(TreeNode, data.tail),
};

const StoreTable node_table = STORE_TABLE("node", node_columns);

const TreeObserver *tree_observer;

void
tree_observe(const TreeObserver *observer)
{
	tree_observer = observer;
}

TreeNode
node_key(const char *path)
{
	return (TreeNode){.depth = (int16) path_depth(path), .path = path};
}

char *
tree_parent_path(const char *path)
{
	return pnstrdup(path, Max(path_parent_length(path, strlen(path)), 1));
}

char *
tree_join_path(const char *parent, const char *name)
{
	return psprintf("%s/%s", path_is_root(parent) ? "" : parent, name);
}

CoordResult
node_missing(const char *path)
{
	return fail(RESULT_NO_NODE, "node \"%s\" does not exist", path);
}

/* The view coord.nodes shows the same. */
static TreeNode
unwritten_root(void)
{
	TreeNode root = node_key("/");

	root.created_at = root.modified_at = time_t_to_timestamptz(0);
	root.acl = acl_open();
	root.data.tail = cstring_to_text("");
	return root;
}

bool
tree_find(const Caller *caller, const char *path, TreeNode *node)
{
	tally_add(TALLY_READS, 1);
	*node = node_key(path);
	if (store_get(&node_table, node, caller->snapshot))
		return true;
	if (!path_is_root(path))
		return false;
	*node = unwritten_root();
	return true;
}

bool
tree_find_version(const Caller *caller, RowId row, TreeNode *node)
{
	node->row = row;
	return store_get_version(&node_table, node, caller->snapshot);
}

static CoordResult
lock_unwritten_root(Caller *caller, LockTupleMode mode, TreeNode *root)
{
	CoordResult result;

	RETURN_UNLESS_OK(keylock_acquire(caller, keylock_tag(KEY_ROOT, "", 0), ExclusiveLock));
	result = store_lock(caller, &node_table, root, mode);
	if (result != RESULT_NO_ROW)
		return result;
	*root = unwritten_root();
	store_insert(&node_table, root);
	return RESULT_OK;
}

/* A node that appeared after the caller took its locks may be too new for the caller's revision. */
static CoordResult
lock_row(Caller *caller, LockTupleMode mode, TreeNode *node)
{
	RETURN_UNLESS_OK(store_lock(caller, &node_table, node, mode));
	if (caller->revision != 0 && Max(node->modified_rev, node->children_rev) > caller->revision)
		return fail(RESULT_WOULD_BLOCK, "node \"%s\" has changed meanwhile", node->path);
	return RESULT_OK;
}

CoordResult
node_lock(Caller *caller, const char *path, LockTupleMode mode, TreeNode *node)
{
	CoordResult result;

	*node = node_key(path);
	result = lock_row(caller, mode, node);
	if (result != RESULT_NO_ROW)
		return result;
	return path_is_root(path) ? lock_unwritten_root(caller, mode, node) : node_missing(path);
}

/* Nobody takes a key-share lock on a node, so this mode excludes every other. */
CoordResult
tree_lock(Caller *caller, const char *path, TreeNode *node)
{
	return node_lock(caller, path, LockTupleNoKeyExclusive, node);
}

CoordResult
node_lock_parent(Caller *caller, const char *path, TreeNode *parent)
{
	CoordResult result;

	*parent = node_key(tree_parent_path(path));
	result = lock_row(caller, LockTupleNoKeyExclusive, parent);
	return result == RESULT_NO_ROW ? node_missing(parent->path) : result;
}

TreeNode
node_held(const char *path)
{
	TreeNode node = node_key(path);

	if (!store_get(&node_table, &node, NULL))
		elog(ERROR, "locked node \"%s\" is gone", path);
	return node;
}

static int
compare_paths(const ListCell *a, const ListCell *b)
{
	return path_compare(lfirst(a), lfirst(b));
}

CoordResult
tree_lock_all(Caller *caller, List *paths)
{
	const char *previous = "";
	ListCell   *cell;

	list_sort(paths, compare_paths);
	foreach (cell, paths)
	{
		const char *path = lfirst(cell);
		TreeNode	node;

		if (strcmp(path, previous) != 0 && tree_lock(caller, path, &node) == RESULT_WOULD_BLOCK)
			return RESULT_WOULD_BLOCK;
		previous = path;
	}
	return RESULT_OK;
}

static bool
lock_subtree_node(const TreeNode *seen, void *argument)
{
	SubtreeLocking *locking = argument;
	MemoryContext	outer;
	TreeNode		node;

	locking->result = tree_lock(locking->caller, seen->path, &node);
	if (locking->result == RESULT_OK)
		locking->result = locking->check(locking->caller, &node);

	outer = MemoryContextSwitchTo(locking->context);
	locking->paths = lappend(locking->paths, pstrdup(seen->path));
	MemoryContextSwitchTo(outer);
	return locking->result == RESULT_OK;
}

CoordResult
node_lock_subtree(Caller *caller, const char							  *path,
				  CoordResult (*check)(Caller *, const TreeNode *), List **paths)
{
	SubtreeLocking locking = {caller, check, CurrentMemoryContext, NIL, RESULT_OK};

	/* Each level is read afresh once the one above is locked, when it can no longer change. */
	tree_subtree(&(Caller){.snapshot = NULL}, path, lock_subtree_node, &locking);
	*paths = locking.paths;
	return locking.result;
}

CoordResult
node_check_version(const TreeNode *node, int32 version)
{
	if (version != ANY_VERSION && version != node->version)
		return fail(RESULT_BAD_VERSION, "node \"%s\" has version %d, not %d", node->path,
					node->version, version);
	return RESULT_OK;
}

CoordResult
node_check_data(const char *path, const bytea *data)
{
	if (store_bytes_length(data) > setting_max_data_size)
		return fail_with_hint(RESULT_PAST_LIMIT, "Store less, or raise coord.max_data_size.",
							  "data for node \"%s\" has %zu bytes, more than the limit of %d", path,
							  store_bytes_length(data), setting_max_data_size);
	return RESULT_OK;
}

/*
 * A node that the worker may delete gets no chunks. A parallel restore can bring it before them,
 * and they would then stay for ever.
 */
void
node_replace_data(TreeNode *node, bytea *data)
{
	if (node->session != 0 || node->ttl_ms != 0 || node->container)
		node->data.tail = data;
	else
		blob_replace(&node->data, data);
}

int64
node_draw_revision(const Caller *caller)
{
	return caller->revision != 0 ? caller->revision : counter_next();
}

/* Wraps to 0, so that no version is ever ANY_VERSION. */
int32
node_next_version(int32 version)
{
	return version == PG_INT32_MAX ? 0 : version + 1;
}

void
node_count_child_unwritten(TreeNode *parent, int change, int64 revision)
{
	parent->num_children += change;
	parent->children_created += change > 0;
	parent->children_version = node_next_version(parent->children_version);
	parent->children_rev = revision;
	node_log_change(RECORD_CHILDREN, parent, revision);
}

void
node_count_child(TreeNode *parent, int change, int64 revision)
{
	node_count_child_unwritten(parent, change, revision);
	sweep_schedule(parent);
	store_update(&node_table, parent);
}
