#include "postgres.h"

#include "recipe/notice.h"
#include "recipe/queue.h"
#include "session/expiry.h"

#define BY_SESSION "contender_by_session"

static const size_t contender_columns[] = {
	offsetof(Contender, token),	  offsetof(Contender, session), offsetof(Contender, granted_at),
	offsetof(Contender, permits), offsetof(Contender, mode),	offsetof(Contender, path),
	offsetof(Contender, name),	  offsetof(Contender, holder)};

static const size_t queue_columns[] = {offsetof(Queue, last_granted), offsetof(Queue, permits),
									   offsetof(Queue, contenders),	  offsetof(Queue, holders),
									   offsetof(Queue, capacity),	  offsetof(Queue, path)};

const StoreTable		contender_table = STORE_TABLE("contender", contender_columns);
static const StoreTable queue_table = STORE_TABLE("queue", queue_columns);

bool
queue_find(const char *path, Queue *queue, Snapshot snapshot)
{
	*queue = (Queue){.path = path};
	return store_get(&queue_table, queue, snapshot);
}

bool
contender_by_token(const char *path, int64 token, Contender *contender, Snapshot snapshot)
{
	Contender key = {.path = path, .token = token};

	return store_scan_first(store_scan(&contender_table, NULL, &key, 2, snapshot), contender);
}

bool
contender_by_holder(const char *path, int64 session, const char *holder, Contender *contender)
{
	Contender  key = {.session = session, .path = path, .holder = holder};
	StoreScan *scan = store_scan(&contender_table, BY_SESSION, &key, 3, NULL);

	/* The entries of its earlier turns, which an open transaction keeps, tend to come first. */
	store_scan_backward(scan);
	return store_scan_first(scan, contender);
}

bool
contender_by_node(const TreeNode *node, Contender *contender)
{
	*contender = contender_for_node(node);
	return store_get(&contender_table, contender, NULL);
}

bool
contender_of_session(int64 session, int64 token, Contender *contender)
{
	Contender  key = {.session = session};
	StoreScan *scan = store_scan(&contender_table, BY_SESSION, &key, 1, NULL);
	bool	   found = false;

	while (!found && store_scan_next(scan, contender))
		found = contender->token == token;
	store_scan_end(scan);
	return found;
}

Contender
contender_for_node(const TreeNode *node)
{
	return (Contender){.token = node->created_rev,
					   .session = node->session,
					   .permits = 1,
					   .mode = MODE_EXCLUSIVE,
					   .path = tree_parent_path(node->path),
					   .name = path_name(node->path)};
}

char *
contender_node_path(const Contender *contender)
{
	return tree_join_path(contender->path, contender->name);
}

SleepKey
contender_sleep_key(int64 token)
{
	return sleeper_key(SLEEP_ON_LOCK, &token, sizeof(token));
}

static int32
capacity_of(const Contender *contender)
{
	return contender->mode == MODE_SHARED ? PG_INT32_MAX : contender->permits;
}

static bool
has_room(const Queue *queue)
{
	return queue->holders == 0 || queue->holders < queue->capacity;
}

static bool
fits_in(const Queue *queue, const Contender *contender)
{
	return queue->holders == 0 || (has_room(queue) && capacity_of(contender) == queue->capacity);
}

static bool
has_waiters(const Queue *queue)
{
	return queue->contenders > queue->holders;
}

bool
queue_is_open_to(const Queue *queue, const Contender *contender)
{
	return !has_waiters(queue) && fits_in(queue, contender);
}

static void
grant(Queue *queue, Contender *contender)
{
	contender->granted_at = GetCurrentTimestamp();
	queue->last_granted = contender->token;
	queue->capacity = capacity_of(contender);
	queue->holders++;
}

void
queue_join(Queue *queue, Contender *contender)
{
	if (queue_is_open_to(queue, contender))
		grant(queue, contender);
	store_insert(&contender_table, contender);

	if (queue->contenders++ == 0)
	{
		queue->permits = contender->permits;
		store_insert(&queue_table, queue);
	}
	else
		store_update(&queue_table, queue);
}

/* A guest watches the node before its own. A session that is ending will pass the lock on. */
static void
announce_grant(const Contender *holder, int64 ending_session)
{
	if (holder->holder == NULL)
		return;
	if (holder->session != ending_session && !expiry_has_tombstone(holder->session, NULL))
		notice_send(holder->session, "granted", holder->path, holder->token, holder->holder);
	sleeper_wake_at_commit(contender_sleep_key(holder->token));
}

/* Starts at the last grant: the index entries of those who left may linger before it. */
static void
admit_waiters(Queue *queue, int64 ending_session)
{
	Contender  next = {.path = queue->path, .token = queue->last_granted};
	StoreScan *scan = store_scan(&contender_table, NULL, &next, 1, NULL);

	store_scan_bound(scan, BTGreaterEqualStrategyNumber, &next);
	while (has_room(queue) && store_scan_next(scan, &next))
	{
		if (next.granted_at != 0)
			continue;
		if (!fits_in(queue, &next))
			break;
		grant(queue, &next);
		store_update(&contender_table, &next);
		announce_grant(&next, ending_session);
	}
	store_scan_end(scan);
}

void
queue_leave(const Contender *contender, Deletion deletion)
{
	Queue queue;

	if (!queue_find(contender->path, &queue, NULL))
		elog(ERROR, "lock \"%s\" has a contender but no queue", contender->path);

	store_delete(&contender_table, contender);
	queue.contenders--;
	if (contender->granted_at != 0)
		queue.holders--;
	else
		sleeper_wake_at_commit(contender_sleep_key(contender->token));

	if (deletion != DELETED_WITH_PARENT && has_waiters(&queue) && has_room(&queue))
		admit_waiters(&queue, deletion == DELETED_WITH_SESSION ? contender->session : 0);
	if (queue.contenders == 0)
		store_delete(&queue_table, &queue);
	else
		store_update(&queue_table, &queue);
}
