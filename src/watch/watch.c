/* Adding and removing watches. */
#include "postgres.h"

#include "base/counter.h"
#include "base/database.h"
#include "base/settings.h"
#include "base/xact.h"
#include "common/hashfn.h"
#include "log/changelog.h"
#include "session/session.h"
#include "utils/datum.h"
#include "watch/condition.h"
#include "watch/watch.h"

static const size_t watch_columns[] = {
	offsetof(Watch, id),		 offsetof(Watch, session), offsetof(Watch, start),
	offsetof(Watch, terms_hash), offsetof(Watch, events),  offsetof(Watch, recursive),
	offsetof(Watch, once),		 offsetof(Watch, path),	   offsetof(Watch, condition),
};

const StoreTable watch_table = STORE_TABLE("watch", watch_columns);

/* Those of the example's session with its hash of terms. */
static List *
find_watches(const Watch *example)
{
	return store_scan_all(store_scan(&watch_table, "watch_by_session", example, 2, NULL),
						  sizeof(Watch));
}

static bool
same_terms(const Watch *a, const Watch *b)
{
	if (strcmp(a->path, b->path) != 0 || a->events != b->events || a->recursive != b->recursive ||
		a->once != b->once)
		return false;
	if (a->condition == NULL || b->condition == NULL)
		return a->condition == b->condition;
	return datumIsEqual(PointerGetDatum(a->condition), PointerGetDatum(b->condition), false, -1);
}

static int32
hash_terms(const Watch *watch)
{
	uint32 hash = hash_bytes((const unsigned char *) watch->path, (int) strlen(watch->path));

	if (watch->condition != NULL)
		hash = hash_combine(hash, datum_image_hash(PointerGetDatum(watch->condition), false, -1));
	return (int32) hash_combine(hash, watch->events << 2 | watch->recursive << 1 | watch->once);
}

void
watch_count_stored(void)
{
	pg_atomic_write_u64(&my_database->watches,
						store_scan_count(store_scan(&watch_table, NULL, NULL, 0, NULL)));
}

static void
count_out(Datum unused)
{
	pg_atomic_fetch_sub_u64(&my_database->watches, 1);
}

static CoordResult
count_in(void)
{
	static const XactAction adding = {.on_abort = count_out};

	if (pg_atomic_read_u64(&my_database->watches) >= setting_max_watches)
		return fail_with_hint(
			RESULT_PAST_LIMIT,
			"One recursive watch may serve for many. Otherwise raise coord.max_watches.",
			"this database already has %d watches", setting_max_watches);
	xact_defer(&adding, 0);
	pg_atomic_fetch_add_u64(&my_database->watches, 1);
	return RESULT_OK;
}

static CoordResult
settle_terms(Watch *watch)
{
	watch->events =
		(watch->events ? watch->events : EVENTS_ALL) & EVENTS_POSSIBLE(watch->recursive);
	if (watch->events == 0)
		return fail_with_hint(RESULT_BAD_ARGUMENT, "Ask for \"created\" and \"deleted\" instead.",
							  "a recursive watch gets no \"children\" events");
	if (watch->condition == NULL)
		return RESULT_OK;
	if (VARSIZE(watch->condition) > WATCH_CONDITION_MAX_BYTES)
		return fail(RESULT_PAST_LIMIT, "a condition takes at most %d bytes",
					WATCH_CONDITION_MAX_BYTES);
	return condition_validate(watch->condition);
}

CoordResult
watch_add(Caller *caller, Watch *watch)
{
	List	 *neighbours;
	ListCell *cell;

	RETURN_UNLESS_OK(settle_terms(watch));
	RETURN_UNLESS_OK(session_use_exclusively(caller, watch->session, NULL));

	watch->terms_hash = hash_terms(watch);
	neighbours = find_watches(watch);
	foreach (cell, neighbours)
	{
		const Watch *other = lfirst(cell);

		if (same_terms(watch, other))
		{
			watch->id = other->id;
			return RESULT_OK;
		}
	}

	RETURN_UNLESS_OK(count_in());
	watch->id = counter_next();
	watch->start = changelog_horizon();
	store_insert(&watch_table, watch);
	changelog_append(&(Record){.kind = RECORD_WATCH_ADDED, .number = watch->id});
	return RESULT_OK;
}

CoordResult
watch_delete(Caller *caller, int64 id)
{
	static const XactAction deleting = {.after_commit = count_out};
	Watch					watch = {.id = id};

	RETURN_UNLESS_OK(store_lock(caller, &watch_table, &watch, LockTupleExclusive));
	store_delete(&watch_table, &watch);
	xact_defer(&deleting, 0);
	changelog_append(&(Record){.kind = RECORD_WATCH_REMOVED, .number = id});
	return RESULT_OK;
}

CoordResult
watch_remove(Caller *caller, int64 id)
{
	Watch		watch = {.id = id};
	CoordResult result;

	if (!store_get(&watch_table, &watch, NULL))
		return RESULT_NO_ROW;
	result = session_use(caller, watch.session, NULL);
	RETURN_UNLESS_OK(result == RESULT_SESSION_EXPIRED ? RESULT_NO_ROW : result);
	return watch_delete(caller, id);
}

CoordResult
watch_release_session(Caller *caller, int64 session)
{
	Watch		watch = {.session = session};
	StoreScan  *scan = store_scan(&watch_table, "watch_by_session", &watch, 1, NULL);
	size_t		began_at = changelog_pending_length();
	CoordResult pace = RESULT_OK;
	CoordResult outcome = RESULT_OK;

	while (store_scan_next(scan, &watch) &&
		   (pace = session_pace_release(caller, began_at)) == RESULT_OK)
		if (watch_delete(caller, watch.id) == RESULT_WOULD_BLOCK)
			outcome = RESULT_WOULD_BLOCK;
	store_scan_end(scan);
	return outcome != RESULT_OK ? outcome : pace;
}
