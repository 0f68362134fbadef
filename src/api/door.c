/* Who is calling, and whether this server and transaction can serve them. */
#include "postgres.h"

#include "api/door.h"
#include "attach.h"
#include "base/database.h"
#include "base/xact.h"
#include "miscadmin.h"
#include "session/session.h"

#define RECOVERY_WAIT_MS 30000

static void
await_recovery(void)
{
	Moment give_up = clock_after_ms(RECOVERY_WAIT_MS);

	while (my_database->recovering)
	{
		if (clock_now() >= give_up)
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("pg_coord has not finished recovering from a failover"),
					errhint("The server's log says why its worker is held up."));
		sleeper_doze();
	}
}

Caller *
sql_reader(void)
{
	Caller *caller = palloc(sizeof(Caller));

	if (!attach_database())
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("extension \"pg_coord\" is not installed in this database"));
	if (my_database != NULL && my_database->recovering)
		await_recovery();
	*caller = (Caller){.role = GetUserId(), .patience_ms = PATIENCE_UNBOUNDED};
	return caller;
}

Caller *
sql_caller(void)
{
	xact_require_primary();
	xact_vouch_for_reads();
	return sql_reader();
}

Caller *
sql_heartbeater(void)
{
	xact_require_primary();
	return sql_reader();
}

Caller *
sql_writer(void)
{
	xact_require_writable();
	return sql_caller();
}

void
sql_leave_session(Caller *caller, int64 session)
{
	if (session != 0)
		session_renew(&(Caller){.role = caller->role, .patience_ms = PATIENCE_NONE}, session);
}
