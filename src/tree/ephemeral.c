/* The nodes of a session that has ended. */
#include "postgres.h"

#include "log/changelog.h"
#include "session/expiry.h"
#include "session/session.h"
#include "tree/internal.h"
#include "utils/snapmgr.h"

typedef struct Release
{
	Caller	   *caller;
	size_t		began_at;
	CoordResult outcome;
} Release;

static const Caller latest = {.snapshot = NULL};

static CoordResult
lock_with_parents(Caller *caller, List *nodes)
{
	List	 *paths = NIL;
	ListCell *cell;

	foreach (cell, nodes)
	{
		const char *path = ((const TreeNode *) lfirst(cell))->path;

		paths = lappend(lappend(paths, unconstify(char *, path)), tree_parent_path(path));
	}
	return tree_lock_all(caller, paths);
}

static CoordResult
release_node(Caller *caller, const char *path, int64 session)
{
	TreeNode parent;
	TreeNode node;

	RETURN_UNLESS_OK(node_lock_parent(caller, path, &parent));
	RETURN_UNLESS_OK(tree_lock(caller, path, &node));
	if (node.session != session)
		return RESULT_OK;
	RETURN_UNLESS_OK(delete_prepare(caller, &node));
	delete_leaf(caller, &parent, &node, DELETED_WITH_SESSION);
	return RESULT_OK;
}

static bool
release_next(const TreeNode *node, void *argument)
{
	Release	   *release = argument;
	CoordResult result = session_pace_release(release->caller, release->began_at);
	bool		more = result == RESULT_OK;

	if (more)
		result = release_node(release->caller, node->path, node->session);

	/* The node went meanwhile, or a restore has yet to bring its parent and will call again. */
	if (result != RESULT_OK && result != RESULT_NO_NODE)
		release->outcome = result;
	return more;
}

CoordResult
tree_release_session(Caller *caller, int64 session)
{
	Release release = {caller, changelog_pending_length(), RESULT_OK};

	/* Only a caller who waits without bound can deadlock, and needs its locks in order. */
	if (caller->patience_ms == PATIENCE_UNBOUNDED)
		RETURN_UNLESS_OK(lock_with_parents(caller, tree_ephemerals(&latest, session)));

	store_begin_gathering();
	node_visit_scan(node_scan_session(session, NULL), release_next, &release);
	store_end_gathering();
	return release.outcome;
}

Moment
tree_adopt_orphans(void)
{
	Snapshot snapshot = store_snapshot();
	TreeNode node = {.session = 0};

	for (;;)
	{
		StoreScan *scan = store_scan(&node_table, "node_by_session", NULL, 0, snapshot);

		store_scan_bound(scan, BTGreaterStrategyNumber, &node);
		if (!store_scan_first(scan, &node))
			break;
		expiry_adopt_if_unknown(node.session);
	}
	UnregisterSnapshot(snapshot);
	return MOMENT_NEVER;
}
