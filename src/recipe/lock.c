#include "postgres.h"

#include "recipe/child.h"
#include "recipe/fence.h"
#include "recipe/lock.h"
#include "recipe/waiter.h"
#include "session/expiry.h"
#include "session/session.h"
#include "utils/snapmgr.h"

/* A contender is named sql-<session>-lock-<suffix>. Curator sorts by what follows "lock-". */
#define OWN_PREFIX "sql-"

bool
lock_names_its_own(const char *name)
{
	return strncmp(name, OWN_PREFIX, strlen(OWN_PREFIX)) == 0;
}

static CoordResult
check_permits(const LockRequest *request, int32 permits)
{
	if (request->permits == permits)
		return RESULT_OK;
	return fail_with_hint(RESULT_BAD_ARGUMENT, "All who use a path must give the same permits.",
						  "lock \"%s\" has permits => %d, not %d", request->path, permits,
						  request->permits);
}

static CoordResult
check_repeated_request(const LockRequest *request, const Contender *contender)
{
	bool shared = contender->mode == MODE_SHARED;

	if (shared != (request->mode == MODE_SHARED))
		return fail_with_hint(RESULT_BAD_ARGUMENT, "Unlock it first.",
							  "this holder already %s \"%s\" with shared => %s",
							  contender->granted_at != 0 ? "holds" : "waits for", request->path,
							  shared ? "true" : "false");
	return check_permits(request, contender->permits);
}

typedef struct StraySearch
{
	MemoryContext context;
	const char	 *name;
} StraySearch;

/* An ephemeral node without a session came from a dump, and is about to be deleted. */
static bool
note_if_stray(const TreeNode *child, void *argument)
{
	StraySearch *search = argument;
	Contender	 contender;
	Session		 session;

	if (child->session != 0 &&
		(contender_by_node(child, &contender) || !session_find(child->session, &session)))
		return true;
	search->name = MemoryContextStrdup(search->context, path_name(child->path));
	return false;
}

static CoordResult
check_children(Caller *caller, const TreeNode *parent, const Queue *queue)
{
	StraySearch search = {CurrentMemoryContext};
	TreeNode	unused;

	if (parent->num_children == queue->contenders)
		return RESULT_OK;
	RETURN_UNLESS_OK(tree_children(caller, parent->path, NULL, &unused, note_if_stray, &search));
	return search.name ? child_is_stray(parent->path, search.name, "lock") : RESULT_OK;
}

/* Without a queue, it is not worth passing the index entries that earlier turns have left. */
static bool
find_own(const LockRequest *request, Contender *contender)
{
	return queue_find(request->path, &(Queue){0}, NULL) &&
		   contender_by_holder(request->path, request->session, request->holder, contender);
}

static Contender
newcomer(const LockRequest *request)
{
	return (Contender){.session = request->session,
					   .permits = request->permits,
					   .mode = request->mode,
					   .path = request->path,
					   .holder = request->holder};
}

static CoordResult
join(Caller *caller, const LockRequest *request, const TreeNode *parent, Contender *contender)
{
	NodeSpec spec = {.data = request->data, .session = request->session, .sequential = true};
	Queue	 queue;
	TreeNode node;

	RETURN_UNLESS_OK(tree_permit(caller, parent, PERMIT_CREATE));
	if (queue_find(request->path, &queue, NULL))
		RETURN_UNLESS_OK(check_permits(request, queue.permits));
	RETURN_UNLESS_OK(check_children(caller, parent, &queue));

	*contender = newcomer(request);
	if (!request->queue && !queue_is_open_to(&queue, contender))
		return RESULT_OK;

	spec.path =
		tree_join_path(request->path, psprintf(OWN_PREFIX INT64_FORMAT "-lock-", request->session));
	RETURN_UNLESS_OK(tree_create(caller, &spec, &node));
	contender->token = node.created_rev;
	contender->name = path_name(node.path);
	queue_join(&queue, contender);
	return RESULT_OK;
}

/* Whether a request that is in order would have to wait. Lets a poll go without locking a row. */
static bool
is_plainly_busy(const Caller *caller, const LockRequest *request)
{
	Contender contender = newcomer(request);
	Queue	  queue;
	TreeNode  parent;

	return queue_find(request->path, &queue, NULL) && !queue_is_open_to(&queue, &contender) &&
		   queue.permits == request->permits &&
		   tree_get(caller, request->path, PERMIT_CREATE, &parent) == RESULT_OK &&
		   parent.num_children == queue.contenders;
}

/* Whether the caller is about to rely on a contender that a sleeper may be giving up. */
static bool
take_over(const LockRequest *request, const Contender *contender)
{
	return (request->queue || contender->granted_at != 0) && waiter_relieve(contender->token);
}

CoordResult
lock_request(Caller *caller, const LockRequest *request, Contender *contender)
{
	/* Asked first, so that it is never the caller's own concurrent request that makes it busy. */
	bool	 busy = !request->queue && is_plainly_busy(caller, request);
	TreeNode parent;

	RETURN_UNLESS_OK(session_renew(caller, request->session));
	if (find_own(request, contender))
	{
		RETURN_UNLESS_OK(check_repeated_request(request, contender));

		/* Read again, for a sleeper that finished giving it up just before we looked for one. */
		if (!take_over(request, contender) &&
			contender_by_token(request->path, contender->token, &(Contender){0}, NULL))
			return RESULT_OK;
	}
	else if (busy)
	{
		*contender = newcomer(request);
		return RESULT_OK;
	}

	RETURN_UNLESS_OK(session_use(caller, request->session, NULL));
	RETURN_UNLESS_OK(child_lock_parent(caller, request->path, &parent));
	if (parent.num_children == 0 || !find_own(request, contender))
		return join(caller, request, &parent, contender);

	RETURN_UNLESS_OK(check_repeated_request(request, contender));
	take_over(request, contender);
	return RESULT_OK;
}

CoordResult
lock_campaign(Caller *caller, const char *path, int64 session, bytea *data, Contender *candidate)
{
	LockRequest request = {path, session, "", MODE_CANDIDATE, 1, data, true};
	CoordResult result;

	/* The node may be deleted between the two steps, and the candidate then starts afresh. */
	do
	{
		const char *node_path;
		TreeNode	node;

		RETURN_UNLESS_OK(lock_request(caller, &request, candidate));
		node_path = contender_node_path(candidate);
		if (data == NULL || (tree_find(caller, node_path, &node) && blob_equals(&node.data, data)))
			return RESULT_OK;
		result = tree_set(caller, node_path, data, ANY_VERSION, &node);
	} while (result == RESULT_NO_NODE);
	return result;
}

static CoordResult
remove_past_fences(Caller *caller, const Contender *earlier, bool (*wanted)(void *), void *argument,
				   bool *removed)
{
	Contender	contender = *earlier;
	TreeNode	parent;
	int64		count;
	CoordResult result = tree_lock(caller, contender.path, &parent);

	if (result != RESULT_OK)
		return result == RESULT_NO_NODE ? RESULT_OK : result;
	if (!store_get(&contender_table, &contender, NULL) || (wanted && !wanted(argument)))
		return RESULT_OK;

	/* An impatient caller must have nothing to undo. */
	if (caller->patience_ms != PATIENCE_UNBOUNDED)
		RETURN_UNLESS_OK(tree_lock(caller, contender_node_path(&contender), &(TreeNode){0}));

	/* The row goes before the node, so that the observer finds nobody to tell of a loss. */
	queue_leave(&contender, DELETED_ALONE);
	*removed = true;
	return tree_delete(caller, contender_node_path(&contender), ANY_VERSION, false, &count);
}

/* Waits for fences before it takes the lock's node, so that others can queue meanwhile. */
CoordResult
lock_remove(Caller *caller, const Contender *contender, bool (*wanted)(void *), void *argument,
			bool *removed)
{
	CoordResult result;

	*removed = false;
	RETURN_UNLESS_OK(fence_close(caller, contender->token));
	result = remove_past_fences(caller, contender, wanted, argument, removed);
	fence_reopen(contender->token);
	return result;
}

CoordResult
lock_release(Caller *caller, const char *path, int64 session, const char *holder,
			 const int64 *token, bool *released)
{
	Contender contender;

	*released = false;
	RETURN_UNLESS_OK(session_renew(caller, session));
	if (!contender_by_holder(path, session, holder, &contender) ||
		(token != NULL && *token != contender.token))
		return RESULT_OK;
	return lock_remove(caller, &contender, NULL, NULL, released);
}

CoordResult
lock_leader(Caller *caller, const char *path, TreeNode *leader)
{
	Caller		reader = *caller;
	Queue		queue;
	Contender	holder;
	CoordResult result;

	reader.snapshot = store_snapshot();
	if (queue_find(path, &queue, reader.snapshot) && queue.capacity == 1 &&
		contender_by_token(path, queue.last_granted, &holder, reader.snapshot) &&
		!expiry_has_tombstone(holder.session, reader.snapshot))
		result = tree_get(&reader, contender_node_path(&holder), PERMIT_READ, leader);
	else
		result = fail(RESULT_NO_NODE, "\"%s\" has no leader", path);
	UnregisterSnapshot(reader.snapshot);
	return result;
}
