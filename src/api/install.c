/* What CREATE EXTENSION, a restore and a subscription call. */
#include "postgres.h"

#include "access/xlog.h"
#include "api/door.h"
#include "attach.h"
#include "base/counter.h"
#include "commands/trigger.h"
#include "replication/logicalworker.h"
#include "store/store.h"
#include "utils/timestamp.h"

/* Raising cannot be undone, and numbers must stay below 2^53. This is in the year 2112. */
#define RAISE_MAX (INT64CONST(1) << 52)

PG_FUNCTION_INFO_V1(coord_install);
PG_FUNCTION_INFO_V1(coord_note_restored);
PG_FUNCTION_INFO_V1(coord_raise_numbers);
PG_FUNCTION_INFO_V1(coord_ignore_replicated);

/* coord_store.install() */
Datum
coord_install(PG_FUNCTION_ARGS)
{
	attach_new_installation();
	PG_RETURN_VOID();
}

/* coord_store.note_restored(number): always true. */
Datum
coord_note_restored(PG_FUNCTION_ARGS)
{
	sql_writer();
	attach_note_restored(PG_GETARG_INT64(0));
	if (PG_NARGS() > 1)
		counter_resume(PG_GETARG_INT64(0), PG_GETARG_TIMESTAMPTZ(1), GetWALInsertionTimeLine());
	PG_RETURN_BOOL(true);
}

/* coord.raise_numbers(above) */
Datum
coord_raise_numbers(PG_FUNCTION_ARGS)
{
	if (!store_is_owner(sql_writer()))
		raise_unless_ok(
			fail(RESULT_NOT_ALLOWED, "only the owner of extension pg_coord can raise its numbers"));
	attach_note_restored(bounded_argument(fcinfo, 0, 0, RAISE_MAX));
	PG_RETURN_VOID();
}

/* A row trigger before any write. A restore may also run as a replica, and its rows must pass. */
Datum
coord_ignore_replicated(PG_FUNCTION_ARGS)
{
	static bool		   logged = false;
	const TriggerData *event = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(event->tg_event))
		elog(ERROR, "coord_store.ignore_replicated must be fired for each row");
	if (!IsLogicalWorker())
		return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? event->tg_newtuple
																		: event->tg_trigtuple);
	if (!logged)
		ereport(LOG, errmsg("pg_coord ignores the rows that a subscription brings for its tables"),
				errhint("Copy a tree with pg_dump --data-only --table='coord_store.*'."));
	logged = true;
	return PointerGetDatum(NULL);
}
