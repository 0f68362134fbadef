#include "postgres.h"

#include "base/database.h"
#include "base/replication.h"
#include "base/settings.h"
#include "base/xact.h"
#include "log/changelog.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "watch/deliver.h"
#include "watch/dispatch.h"
#include "watch/follow.h"
#include "log/history.h"

/* Of one transaction of ours. */
#define MAX_ROWS 2000
#define MAX_NOTIFICATIONS 10000

/* A watch whose transaction stayed open for more rows than this is told "overrun" instead. */
#define MAX_CATCH_UP_ROWS 100000

/*
 * Commits may keep waking us for nothing, as when they fail a watch's condition. After this many
 * such rounds, the next one waits for what a nap gathers.
 */
#define IDLE_ROUNDS_BEFORE_NAP 2
#define NAP_MS 1

/* The rest of the NOTIFY queue is the application's. Meanwhile the log holds the events. */
#define MAX_QUEUE_USAGE 0.5
#define RETRY_MS 50

typedef struct Round
{
	Snapshot snapshot;
	int64	 through; /* the last position handled */
	int		 rows;
	int64	 notifications;
	bool	 armed;
	bool	 woke_reader;
	bool	 full;
} Round;

static bool
catch_up_row(int64 position, Records records, void *argument)
{
	Round *round = argument;

	round->notifications += deliver_row(position, records, true);
	round->full = ++round->rows == MAX_CATCH_UP_ROWS;
	return !round->full;
}

static void
arm_added_watches(Round *round, int64 position, Records records)
{
	Round	  catch_up = {0};
	List	 *added = NIL;
	int64	  start = position;
	Record	  record;
	ListCell *cell;

	while (changelog_next_record(&records, &record))
	{
		Armed *watch =
			record.kind == RECORD_WATCH_ADDED ? armed_add(record.number, round->snapshot) : NULL;

		if (watch == NULL)
			continue;
		watch->catching_up = true;
		start = Min(start, watch->start);
		added = lappend(added, watch);
	}
	if (added == NIL)
		return;

	if (start < history_start(round->snapshot))
		catch_up.full = true;
	else
		changelog_visit(start, position - 1, round->snapshot, catch_up_row, &catch_up);
	foreach (cell, added)
	{
		((Armed *) lfirst(cell))->catching_up = false;
		if (catch_up.full)
			deliver_overrun(lfirst(cell));
	}
	round->notifications += catch_up.notifications;
	round->armed = true;
}

static bool
dispatch_row(int64 position, Records records, void *argument)
{
	Round *round = argument;

	round->woke_reader |= follow_wake_readers(records);
	arm_added_watches(round, position, records);
	round->notifications += deliver_row(position, records, false);
	round->through = position;
	round->full = ++round->rows == MAX_ROWS || round->notifications >= MAX_NOTIFICATIONS ||
				  deliver_round_is_full();
	return !round->full;
}

/* Loads the watches if need be, and gives the position to go on from. */
static int64
resume(Snapshot snapshot)
{
	static Oid loaded_installation = InvalidOid;

	int64	  start = history_start(snapshot);
	int64	  after = Max(my_database->dispatched, start);
	bool	  lost = my_database->dispatched < start;
	List	 *watches;
	ListCell *cell;

	if (armed_index == NULL || lost || loaded_installation != my_database->installation)
		armed_load(after, snapshot);
	loaded_installation = my_database->installation;

	watches = lost ? armed_all() : NIL;
	foreach (cell, watches)
		deliver_overrun(lfirst(cell));
	return after;
}

static void
record_progress(Datum position)
{
	my_database->dispatched = Max(my_database->dispatched, DatumGetInt64(position));
}

static void
forget_watches(Datum unused)
{
	armed_forget();
}

/* Keeps commits from waking us, and returns when that ends. */
static Moment
rest_for(int ms)
{
	return my_database->dispatch_rests_until = clock_after_ms(ms);
}

bool
dispatch_queue_is_full(void)
{
	return DatumGetFloat8(OidFunctionCall0(F_PG_NOTIFICATION_QUEUE_USAGE)) > MAX_QUEUE_USAGE;
}

Moment
dispatch_run(void)
{
	static const XactAction progress = {.after_commit = record_progress};
	static const XactAction undo = {.on_abort = forget_watches};
	static int				idle_rounds = 0;

	int64 horizon = changelog_horizon();
	Round round = {0};
	bool  all_deleted;

	if (dispatch_queue_is_full() || !replication_is_confirmed())
		return rest_for(RETRY_MS);

	xact_defer(&undo, 0);
	deliver_begin_round();
	round.snapshot = store_snapshot();
	round.through = resume(round.snapshot);
	changelog_visit(round.through, horizon, round.snapshot, dispatch_row, &round);
	UnregisterSnapshot(round.snapshot);
	all_deleted = armed_delete_spent();
	xact_defer(&progress, Int64GetDatum(round.through));

	if (round.rows > 0)
		duty_request(DUTY_TRIM, clock_after_ms(setting_change_retention_ms));

	/* A commit during this round could not know of the watches that it armed. */
	if (round.full || round.armed)
		return MOMENT_AT_ONCE;

	if (round.woke_reader || round.notifications > 0)
		idle_rounds = 0;
	else if (round.rows > 0 && idle_rounds < IDLE_ROUNDS_BEFORE_NAP)
		idle_rounds++;
	else if (round.rows > 0)
		rest_for(NAP_MS);
	return all_deleted ? MOMENT_NEVER : clock_after_ms(RETRY_MS);
}
