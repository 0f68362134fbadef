/*
 * Keeps the queues in step with the tree, when contenders come and go as plain nodes: through
 * ZooKeeper's protocol, coord.create and coord.delete, or with their session.
 */
#include "postgres.h"

#include "recipe/fence.h"
#include "recipe/lock.h"
#include "recipe/notice.h"
#include "recipe/recipe.h"
#include "recipe/waiter.h"

#define LOCK_MARK "-lock-"

static bool
is_contender(const TreeNode *node)
{
	const char *name = path_name(node->path);
	size_t		length = strlen(name);
	size_t		digits = 0;

	while (digits < length && isdigit((unsigned char) name[length - digits - 1]))
		digits++;
	return digits >= SUFFIX_DIGITS && length >= digits + strlen(LOCK_MARK) &&
		   strncmp(name + length - digits - strlen(LOCK_MARK), LOCK_MARK, strlen(LOCK_MARK)) == 0;
}

/* A guest counts itself the holder only when it is first, so it is exclusive in any queue. */
static void
on_created(Caller *caller, const TreeNode *node)
{
	Contender guest;
	Queue	  queue;

	if (!is_contender(node) || lock_names_its_own(path_name(node->path)))
		return;
	guest = contender_for_node(node);
	queue_find(guest.path, &queue, NULL);
	queue_join(&queue, &guest);
}

static CoordResult
on_deleting(Caller *caller, const TreeNode *node)
{
	Contender contender;

	if (is_contender(node) && contender_by_node(node, &contender) && contender.granted_at != 0)
		return fence_revoke(caller, &contender);
	return RESULT_OK;
}

static void
on_deleted(Caller *caller, const TreeNode *node, Deletion deletion)
{
	Contender contender;

	if (!is_contender(node) || !contender_by_node(node, &contender))
		return;

	/* The end of a session has a notice of its own. */
	if (contender.holder != NULL && deletion != DELETED_WITH_SESSION)
		notice_send(contender.session, "lost", contender.path,
					contender.granted_at != 0 ? contender.token : 0, contender.holder);
	queue_leave(&contender, deletion);
}

void
recipe_init(void)
{
	static const TreeObserver observer = {on_created, on_deleting, on_deleted};

	tree_observe(&observer);
	waiter_init();
}
