#include "postgres.h"

#include "base/database.h"
#include "base/wait.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "worker/process.h"
#include "worker/yield.h"
#include "zookeeper/role.h"
#include "zookeeper/startup.h"
#include "zookeeper/zookeeper.h"

#define RETRY_MS 100

void
startup_yield_if_wanted(void)
{
	listener_role->exit_if_obsolete();
	if (OidIsValid(MyDatabaseId) && yield_is_due())
		proc_exit(1); /* 0 would ask not to be restarted */
}

/* Calls attempt until it returns NULL rather than an obstacle. */
static void
persist(const char *(*attempt)(void) )
{
	MemoryContext scratch = CurrentMemoryContext;
	char		  logged[256] = "";
	const char	 *obstacle;

	while ((obstacle = attempt()) != NULL)
	{
		if (strncmp(obstacle, logged, sizeof(logged) - 1) != 0)
			ereport(LOG, errmsg("pg_coord cannot serve ZooKeeper clients yet: %s", obstacle));
		strlcpy(logged, obstacle, sizeof(logged));
		wait_for_latch(RETRY_MS, WAIT_LISTENER_MAIN);
		process_check_signals();
		startup_yield_if_wanted();
		MemoryContextSwitchTo(scratch);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(scratch);
}

/* Leaves the memory context as it was. */
static bool
in_transaction(bool (*probe)(void))
{
	MemoryContext outer = CurrentMemoryContext;
	bool		  found;

	process_begin("waiting to serve ZooKeeper clients");
	found = probe();
	process_commit();
	MemoryContextSwitchTo(outer);
	return found;
}

static bool
database_exists(void)
{
	return OidIsValid(get_database_oid(setting_zookeeper_database, true));
}

static const char *
find_database(void)
{
	if (in_transaction(database_exists))
		return NULL;
	return psprintf("database \"%s\" (coord.zookeeper_database) does not exist",
					setting_zookeeper_database);
}

/*
 * Failing to connect ends a process, and one process can connect only once. So the successor of one
 * that failed connects to no database, waits for ours to appear, and then makes way for a third.
 */
static void
connect_to_database(void)
{
	MemoryContext outer = CurrentMemoryContext;
	bool		  failed_before = wire_shared->connecting;

	wire_shared->connecting = true;
	BackgroundWorkerInitializeConnection(failed_before ? NULL : setting_zookeeper_database, NULL,
										 0);
	wire_shared->connecting = false;
	MemoryContextSwitchTo(outer);
	process_pin_settings();
	if (failed_before)
	{
		persist(find_database);
		proc_exit(1);
	}
	yield_enrol();
	wire_shared->database = MyDatabaseId;
}

static const char *
find_extension(void)
{
	/* Paths pass between the doors unconverted. */
	if (GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII)
		return psprintf("database \"%s\" has encoding %s, not UTF8", setting_zookeeper_database,
						GetDatabaseEncodingName());
	if (!in_transaction(listener_role->attach))
		return psprintf("run CREATE EXTENSION pg_coord in database \"%s\"",
						setting_zookeeper_database);
	if (my_database->recovering)
		return "recovery from a failover has yet to commit";
	if (wire_shared->writer != 0)
		return "the previous writer has yet to exit";
	return NULL;
}

static const char *
open_door(void)
{
	const char *obstacle = listener_role->open();

	/* This may last, and sessions that nobody can resume must not. */
	if (obstacle != NULL)
		my_database->attended = 0;
	return obstacle;
}

void
startup_run(void)
{
	connect_to_database();
	persist(find_extension);
	persist(open_door);
	ereport(LOG, errmsg("pg_coord is serving %sZooKeeper clients on %s",
						listener_role->read_only ? "read-only " : "", zookeeper_ports()));
}
