/* Changing a node's data or ACL, and holding it unchanged. */
#include "postgres.h"

#include "base/scratch.h"
#include "common/int.h"
#include "compat.h"
#include "session/session.h"
#include "tree/internal.h"
#include "utils/builtins.h"

static void
write_data(const Caller *caller, TreeNode *node, bytea *data)
{
	node_replace_data(node, data);
	node->version = node_next_version(node->version);
	node->modified_rev = node_draw_revision(caller);
	node->modified_at = GetCurrentTimestamp();
	store_update(&node_table, node);
	node_log_change(RECORD_CHANGED, node, node->modified_rev);
}

CoordResult
tree_set(Caller *caller, const char *path, bytea *data, int32 version, TreeNode *node)
{
	RETURN_UNLESS_OK(node_check_data(path, data));
	RETURN_UNLESS_OK(tree_lock(caller, path, node));
	RETURN_UNLESS_OK(tree_permit(caller, node, PERMIT_WRITE));
	RETURN_UNLESS_OK(node_check_version(node, version));
	write_data(caller, node, data);
	return RESULT_OK;
}

CoordResult
tree_put(Caller *caller, const char *path, bytea *data, int64 session, TreeNode *node)
{
	NodeSpec spec = {.path = path, .data = data, .session = session, .parents = true};
	bool	 made;

	if (session != 0)
		RETURN_UNLESS_OK(session_use(caller, session, NULL));
	RETURN_UNLESS_OK(tree_lock_or_create(caller, &spec, node, &made));
	if (made)
		return RESULT_OK;

	RETURN_UNLESS_OK(tree_permit(caller, node, PERMIT_WRITE));
	if (node->session != session)
		return fail_with_hint(RESULT_NODE_EXISTS, "Wait until it is gone, or delete it.",
							  "node \"%s\" already exists and %s", path,
							  node->session == 0 ? "is not ephemeral"
												 : "belongs to a session that was not given");
	write_data(caller, node, data);
	return RESULT_OK;
}

static bytea *
counter_data(int64 value)
{
	return cstring_to_text(psprintf(INT64_FORMAT, value));
}

/* A node without data, such as one made as a parent, counts as 0. */
static bool
read_counter(const TreeNode *node, int64 *value)
{
	size_t length = blob_length(&node->data);
	char   digits[MAXINT8LEN + 1] = "";
	char  *end;

	if (length > MAXINT8LEN)
		return false;
	if (length > 0)
		memcpy(digits, VARDATA_ANY(blob_bytes(&node->data)), length);
	errno = 0;
	*value = strtoi64(digits, &end, 10);
	return errno == 0 && end == digits + length;
}

CoordResult
tree_increment(Caller *caller, const char *path, int64 amount, int64 *value)
{
	NodeSpec spec = {.path = path, .data = counter_data(amount), .parents = true};
	TreeNode node;
	bool	 made;
	int64	 current;

	RETURN_UNLESS_OK(tree_lock_or_create(caller, &spec, &node, &made));
	*value = amount;
	if (made)
		return RESULT_OK;

	RETURN_UNLESS_OK(tree_permit(caller, &node, PERMIT_WRITE));
	RETURN_UNLESS_OK(tree_permit(caller, &node, PERMIT_READ));
	if (!read_counter(&node, &current))
		return fail_with_hint(RESULT_BAD_ARGUMENT,
							  "Set it to a decimal bigint, or use another path.",
							  "node \"%s\" does not hold a counter", path);
	if (pg_add_s64_overflow(current, amount, value))
		return fail(RESULT_PAST_LIMIT,
					"counter \"%s\" is at %lld and cannot take %lld more within a bigint", path,
					(long long) current, (long long) amount);
	write_data(caller, &node, counter_data(*value));
	return RESULT_OK;
}

CoordResult
tree_check(Caller *caller, const char *path, int32 version)
{
	TreeNode node;

	RETURN_UNLESS_OK(node_lock(caller, path, LockTupleShare, &node));
	RETURN_UNLESS_OK(tree_permit(caller, &node, PERMIT_READ));
	return node_check_version(&node, version);
}

static CoordResult
permit_admin(Caller *caller, const TreeNode *node)
{
	return tree_permit(caller, node, PERMIT_ADMIN);
}

static void
write_acl(TreeNode *node, NodeAcl *acl)
{
	node->acl = acl;
	node->acl_version = node_next_version(node->acl_version);
	store_update(&node_table, node);
}

static CoordResult
set_acl_below(Caller *caller, const char *path, NodeAcl *acl)
{
	MemoryContext scratch;
	List		 *paths;

	RETURN_UNLESS_OK(node_lock_subtree(caller, path, permit_admin, &paths));
	scratch = scratch_begin();
	for (int i = 1; i < list_length(paths); i++)
	{
		TreeNode node = node_held(list_nth(paths, i));

		write_acl(&node, acl);
		MemoryContextReset(scratch);
	}
	scratch_end(scratch);
	return RESULT_OK;
}

CoordResult
tree_set_acl(Caller *caller, const char *path, NodeAcl *acl, int32 version, bool recursive,
			 TreeNode *node)
{
	RETURN_UNLESS_OK(tree_lock(caller, path, node));
	RETURN_UNLESS_OK(permit_admin(caller, node));
	if (version != ANY_VERSION && version != node->acl_version)
		return fail(RESULT_BAD_VERSION, "node \"%s\" has ACL version %d, not %d", path,
					node->acl_version, version);
	if (recursive)
		RETURN_UNLESS_OK(set_acl_below(caller, path, acl));
	write_acl(node, acl);
	return RESULT_OK;
}
