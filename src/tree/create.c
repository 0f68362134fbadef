/* Making nodes. */
#include "postgres.h"

#include "miscadmin.h"
#include "session/session.h"
#include "tree/internal.h"

static CoordResult
check_spec(const NodeSpec *spec)
{
	size_t length = strlen(spec->path) + (spec->sequential ? SUFFIX_DIGITS : 0);

	if ((spec->session != 0) + spec->container + (spec->ttl_ms != 0) > 1)
		return fail(RESULT_BAD_ARGUMENT,
					"node \"%s\" can have only one of a session, container and a ttl", spec->path);
	if (spec->container && spec->sequential)
		return fail(RESULT_BAD_ARGUMENT, "container \"%s\" cannot be sequential", spec->path);
	if (spec->ttl_ms < 0 || spec->ttl_ms > TTL_MAX_MS)
		return fail(RESULT_BAD_ARGUMENT, "ttl of node \"%s\" is out of range", spec->path);
	if (length > PATH_MAX_BYTES)
		return fail(RESULT_PAST_LIMIT, "path has %zu bytes, more than the limit of %d", length,
					PATH_MAX_BYTES);
	return node_check_data(spec->path, spec->data);
}

static CoordResult
node_exists(const char *path)
{
	return fail(RESULT_NODE_EXISTS, "node \"%s\" already exists", path);
}

static CoordResult
check_parenthood(const TreeNode *parent)
{
	if (parent->session != 0)
		return fail(RESULT_EPHEMERAL_PARENT, "ephemeral node \"%s\" cannot have children",
					parent->path);
	return RESULT_OK;
}

CoordResult
node_check_vacancy(const TreeNode *parent, const char *path)
{
	TreeNode node = node_key(path);

	if (parent->num_children > 0 && store_get(&node_table, &node, NULL))
		return node_exists(path);
	return check_parenthood(parent);
}

static CoordResult
lock_parent(Caller *caller, const NodeSpec *spec, TreeNode *parent)
{
	NodeSpec	ancestor = {.path = tree_parent_path(spec->path),
							.container = spec->container_parents,
							.parents = true,
							.container_parents = spec->container_parents};
	CoordResult result;
	bool		made;

	if (spec->parents)
		return tree_lock_or_create(caller, &ancestor, parent, &made);
	result = tree_lock(caller, ancestor.path, parent);
	if (result == RESULT_NO_NODE)
		return fail_with_hint(result, "Create it first, or pass parents => true.",
							  "parent node \"%s\" does not exist", ancestor.path);
	return result;
}

static CoordResult
insert_child(Caller *caller, const NodeSpec *spec, TreeNode *parent, TreeNode *node)
{
	int64 revision = node_draw_revision(caller);

	node->created_rev = node->modified_rev = node->children_rev = revision;
	node->created_at = node->modified_at = GetCurrentTimestamp();
	node->session = spec->session;
	node->ttl_ms = spec->ttl_ms;
	node->container = spec->container;
	node->acl = spec->acl ? spec->acl : parent->acl;
	node_replace_data(node, spec->data);
	sweep_schedule(node);
	if (!spec->sequential)
		store_insert(&node_table, node);
	else if (!store_try_insert(&node_table, node))
	{
		blob_delete(&node->data);
		return node_exists(node->path);
	}
	node_log_change(RECORD_CREATED, node, revision);
	node_count_child(parent, +1, revision);

	if (node->session != 0)
		tree_observer->created(caller, node);
	return RESULT_OK;
}

static CoordResult
create_node(Caller *caller, const NodeSpec *spec, TreeNode *node)
{
	const char *path = spec->path;
	TreeNode	parent;

	check_stack_depth();
	if (path_is_root(path) && !spec->sequential)
		return node_exists(path);
	RETURN_UNLESS_OK(lock_parent(caller, spec, &parent));
	RETURN_UNLESS_OK(tree_permit(caller, &parent, PERMIT_CREATE));

	if (spec->sequential)
		path = psprintf("%s%0*lld", path, SUFFIX_DIGITS, (long long) parent.children_created);
	*node = node_key(path);

	/* A sequential name is taken only if someone has made it by hand, which the insert tells. */
	RETURN_UNLESS_OK(spec->sequential ? check_parenthood(&parent)
									  : node_check_vacancy(&parent, path));
	return insert_child(caller, spec, &parent, node);
}

CoordResult
tree_create(Caller *caller, const NodeSpec *spec, TreeNode *node)
{
	RETURN_UNLESS_OK(check_spec(spec));
	if (spec->session != 0)
		RETURN_UNLESS_OK(session_use(caller, spec->session, NULL));
	return create_node(caller, spec, node);
}

CoordResult
tree_lock_or_create(Caller *caller, const NodeSpec *spec, TreeNode *node, bool *made)
{
	CoordResult result;

	*made = false;
	RETURN_UNLESS_OK(check_spec(spec));
	result = tree_lock(caller, spec->path, node);
	if (result != RESULT_NO_NODE)
		return result;

	result = create_node(caller, spec, node);
	*made = result == RESULT_OK;

	/* Someone else was first. We now hold the parent, so the node stays. */
	return result == RESULT_NODE_EXISTS ? tree_lock(caller, spec->path, node) : result;
}
