#include "postgres.h"

#include "log/changelog.h"
#include "session/deadline.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "watch/armed.h"
#include "watch/interest.h"
#include "watch/watch.h"

WatchIndex *armed_index;

static MemoryContext armed_context;
static HTAB			*by_id;
static dlist_head	 undeleted = DLIST_STATIC_INIT(undeleted);

static Armed *
arm(const Watch *watch)
{
	Deadline session;
	Armed	*armed;
	bool	 found;

	if (!deadline_read(watch->session, &session))
		return NULL;
	armed = hash_search(by_id, &watch->id, HASH_ENTER, &found);
	if (found)
		return NULL;

	*armed = (Armed){.id = watch->id,
					 .start = watch->start,
					 .events = watch->events,
					 .once = watch->once,
					 .role = session.owner,
					 .channel = session.channel};
	if (watch->condition != NULL)
		armed->condition.predicate =
			memcpy(MemoryContextAlloc(armed_context, VARSIZE(watch->condition)), watch->condition,
				   VARSIZE(watch->condition));
	watch_index_add(armed_index, &armed->link, watch->path, watch->recursive);
	interest_count_watch(watch->path, watch->recursive, +1);
	return armed;
}

static bool
disarm_added(int64 position, Records records, void *unused)
{
	Record record;

	while (changelog_next_record(&records, &record))
		if (record.kind == RECORD_WATCH_ADDED)
			armed_remove(record.number);
	return true;
}

void
armed_load(int64 position, Snapshot snapshot)
{
	HASHCTL	   control = {.keysize = sizeof(int64), .entrysize = sizeof(Armed)};
	StoreScan *scan;
	Watch	   watch;

	armed_forget();
	interest_forget_watches();
	control.hcxt = armed_context =
		AllocSetContextCreate(TopMemoryContext, "pg_coord watches", ALLOCSET_DEFAULT_SIZES);
	by_id = hash_create("pg_coord watches", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	armed_index = watch_index_create(armed_context);

	scan = store_scan(&watch_table, NULL, NULL, 0, snapshot);
	while (store_scan_next(scan, &watch))
		arm(&watch);
	store_scan_end(scan);
	if (armed_any())
		changelog_visit(position, PG_INT64_MAX, snapshot, disarm_added, NULL);
}

void
armed_forget(void)
{
	if (armed_context != NULL)
		MemoryContextDelete(armed_context);
	armed_context = NULL;
	armed_index = NULL;
	by_id = NULL;
	dlist_init(&undeleted);
}

Armed *
armed_add(int64 id, Snapshot snapshot)
{
	Watch watch = {.id = id};

	return store_get(&watch_table, &watch, snapshot) ? arm(&watch) : NULL;
}

Armed *
armed_find(int64 id)
{
	return hash_search(by_id, &id, HASH_FIND, NULL);
}

void
armed_remove(int64 id)
{
	Armed *armed = armed_find(id);

	if (armed == NULL)
		return;
	interest_count_watch(watch_link_path(&armed->link), armed->link.recursive, -1);
	watch_index_remove(armed_index, &armed->link);
	if (armed->undeleted)
		dlist_delete(&armed->in_undeleted);
	if (armed->condition.predicate != NULL)
		pfree(armed->condition.predicate);
	hash_search(by_id, &id, HASH_REMOVE, NULL);
}

void
armed_spend(Armed *armed)
{
	armed->spent = armed->undeleted = true;
	dlist_push_tail(&undeleted, &armed->in_undeleted);
}

bool
armed_delete_spent(void)
{
	Caller			   caller = {.privileged = true, .patience_ms = PATIENCE_NONE};
	dlist_mutable_iter each;

	dlist_foreach_modify (each, &undeleted)
	{
		int64 id = dlist_container(Armed, in_undeleted, each.cur)->id;

		if (watch_delete(&caller, id) != RESULT_WOULD_BLOCK)
			armed_remove(id);
	}
	return dlist_is_empty(&undeleted);
}

List *
armed_all(void)
{
	List		   *all = NIL;
	HASH_SEQ_STATUS scan;
	Armed		   *armed;

	hash_seq_init(&scan, by_id);
	while ((armed = hash_seq_search(&scan)) != NULL)
		all = lappend(all, armed);
	return all;
}

bool
armed_any(void)
{
	return by_id != NULL && hash_get_num_entries(by_id) > 0;
}
