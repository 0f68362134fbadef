/* Adding and removing watches. */
#include "postgres.h"

#include "base/counter.h"
#include "utils/datum.h"
#include "watch/condition.h"
#include "watch/watch.h"

static const size_t watch_columns[] = {
	offsetof(Watch, id),	 offsetof(Watch, session),	 offsetof(Watch, start),
	offsetof(Watch, events), offsetof(Watch, recursive), offsetof(Watch, once),
	offsetof(Watch, path),	 offsetof(Watch, condition),
};

const StoreTable watch_table = STORE_TABLE("watch", watch_columns);

/* Those of the example's session, and with two keys of its path. */
static List *
find_watches(const Watch *example, int nequal)
{
	return store_scan_all(store_scan(&watch_table, "watch_by_session", example, nequal, NULL),
						  sizeof(Watch));
}

static bool
same_terms(const Watch *a, const Watch *b)
{
	if (a->events != b->events || a->recursive != b->recursive || a->once != b->once)
		return false;
	if (a->condition == NULL || b->condition == NULL)
		return a->condition == b->condition;
	return datumIsEqual(PointerGetDatum(a->condition), PointerGetDatum(b->condition), false, -1);
}

static CoordResult
settle_terms(Watch *watch)
{
	int possible = EVENTS_ALL & ~(watch->recursive ? EVENT_BIT(RECORD_CHILDREN) : 0);

	watch->events = (watch->events ? watch->events : EVENTS_ALL) & possible;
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

	neighbours = find_watches(watch, 2);
	foreach (cell, neighbours)
	{
		const Watch *other = lfirst(cell);

		if (same_terms(watch, other))
		{
			watch->id = other->id;
			return RESULT_OK;
		}
	}

	watch->id = counter_next();
	watch->start = changelog_horizon();
	store_insert(&watch_table, watch);
	changelog_append(&(Record){.kind = RECORD_WATCH_ADDED, .number = watch->id});
	return RESULT_OK;
}

CoordResult
watch_delete(Caller *caller, int64 id)
{
	Watch watch = {.id = id};

	RETURN_UNLESS_OK(store_lock(caller, &watch_table, &watch, LockTupleExclusive));
	store_delete(&watch_table, &watch);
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
	List	   *watches = find_watches(&(Watch){.session = session}, 1);
	CoordResult outcome = RESULT_OK;
	ListCell   *cell;

	foreach (cell, watches)
		if (watch_delete(caller, ((const Watch *) lfirst(cell))->id) == RESULT_WOULD_BLOCK)
			outcome = RESULT_WOULD_BLOCK;
	return outcome;
}
