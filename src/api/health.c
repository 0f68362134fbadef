/* coord.health: a row for each thing that is wrong, with what to do about it. */
#include "postgres.h"

#include "api/door.h"
#include "attach.h"
#include "base/blocker.h"
#include "base/settings.h"
#include "commands/dbcommands.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "session/deadline.h"
#include "utils/builtins.h"
#include "watch/dispatch.h"
#include "worker/worker.h"
#include "zookeeper/zookeeper.h"

/* Shorter delays are the normal course of things. */
#define LATE_MS 2000

#define NEARLY_FULL 0.9

PG_FUNCTION_INFO_V1(coord_health);

static void
report(FunctionCallInfo fcinfo, const char *problem, const char *detail, const char *action)
{
	Datum values[] = {CStringGetTextDatum(problem), CStringGetTextDatum(detail),
					  CStringGetTextDatum(action)};
	bool  nulls[lengthof(values)] = {false};

	rows_add(fcinfo, values, nulls);
}

static bool
is_late(Moment since)
{
	return since < clock_after_ms(-LATE_MS);
}

static double
seconds_since(Moment since)
{
	return (double) (clock_now() - since) / USECS_PER_SEC;
}

static void
check_worker(FunctionCallInfo fcinfo)
{
	Moment waiting_since = duty_waiting_since();

	if (launcher_is_short_of_slots())
		report(fcinfo, "no free worker slot", "A database is waiting for a background worker.",
			   "Raise max_worker_processes and restart the server.");

	if (is_late(waiting_since) && my_database->worker == NULL)
		report(fcinfo, "worker missing",
			   psprintf("Expiry and notifications have waited %.0f s for a worker to start.",
						seconds_since(waiting_since)),
			   "Look for the reason in the server's log.");
	else if (is_late(waiting_since))
		report(fcinfo, "worker stalled",
			   psprintf("Expiry and notifications have waited %.0f s for the worker.",
						seconds_since(waiting_since)),
			   "See in pg_stat_activity what the pg_coord worker of this database is waiting for.");

	for (Duty duty = 0; duty < DUTY_COUNT; duty++)
	{
		int failure = my_database->failures[duty];

		if (failure != 0)
			report(fcinfo, "worker failing",
				   psprintf("It gets SQLSTATE %s while %s, and keeps trying.",
							unpack_sql_state(failure), worker_activity(duty)),
				   "Read the error in the server's log.");
	}
}

static void
check_transactions(FunctionCallInfo fcinfo)
{
	List	 *blockers = blocker_pids_holding_up();
	Moment	  committing_since = changelog_committing_since();
	ListCell *cell;

	foreach (cell, blockers)
		report(fcinfo, "expiry held up",
			   psprintf("The transaction of process %d holds something that is to be released.",
						lfirst_int(cell)),
			   "End it. Otherwise it is terminated after coord.expiry_grace.");

	if (is_late(committing_since))
		report(fcinfo, "commit stalled",
			   psprintf("A commit has taken %.0f s so far, and no later change is reported.",
						seconds_since(committing_since)),
			   "Check the synchronous standbys in pg_stat_replication, and the disk.");
}

/* Every database shows this: the one that the listener waits for may lack the extension. */
static void
check_listener(FunctionCallInfo fcinfo)
{
	if (!zookeeper_is_on() || wire_shared->listener != NULL)
		return;
	report(fcinfo, "ZooKeeper port not served",
		   psprintf("The listener is not accepting clients on %s for database \"%s\".",
					zookeeper_ports(), setting_zookeeper_database),
		   get_database_oid(setting_zookeeper_database, true) == MyDatabaseId
			   ? "Look for the reason in the server's log."
			   : "Check coord.zookeeper_database, and look for the reason in the server's log.");
}

static void
check_room(FunctionCallInfo fcinfo)
{
	if (dispatch_queue_is_full())
		report(
			fcinfo, "NOTIFY queue full",
			"It is over half full, so the events of watches wait in the change log.",
			"End the transaction of the listener that has stopped reading. The server's log names it.");
	if ((double) deadline_count() > setting_max_sessions * NEARLY_FULL)
		report(fcinfo, "sessions nearly used up",
			   psprintf("The server has %ld of %d.", deadline_count(), setting_max_sessions),
			   "Look for a client that leaks them, or raise coord.max_sessions and restart.");
}

/* coord_store.health(). It alone does not wait for a worker, which may be missing. */
Datum
coord_health(PG_FUNCTION_ARGS)
{
	rows_begin(fcinfo);
	if (!attach_database() || my_database == NULL)
		return 0;

	check_worker(fcinfo);
	check_transactions(fcinfo);
	check_listener(fcinfo);
	check_room(fcinfo);
	if (setting_lossless_failover &&
		(SyncRepStandbyNames == NULL || SyncRepStandbyNames[0] == '\0'))
		report(
			fcinfo, "failover not lossless",
			"coord.lossless_failover is on without a synchronous standby: after a promotion a lock could have two holders.",
			"Set synchronous_standby_names, or turn coord.lossless_failover off.");
	return 0;
}
