/* The listener's role on a primary: it has a writer, and its sessions are real ones. */
#include "postgres.h"

#include "attach.h"
#include "miscadmin.h"
#include "session/deadline.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"
#include "log/changelog.h"
#include "zookeeper/acceptor.h"
#include "zookeeper/batch.h"
#include "zookeeper/feed.h"
#include "zookeeper/greeting.h"
#include "zookeeper/report.h"
#include "zookeeper/role.h"
#include "zookeeper/serve.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* After a promotion, the standby's listener still has the port. */
static void
enter(void)
{
	Latch *predecessor = wire_shared->standby_listener;

	if (predecessor != NULL)
		SetLatch(predecessor);
}

static void
stay(void)
{
}

static void
sign_off(int code, Datum unused)
{
	wire_shared->listener = NULL;
}

static const char *
open_with_writer(void)
{
	const char *obstacle = batch_start_writer()
							   ? acceptor_open()
							   : "no worker slot is free; raise max_worker_processes";

	if (obstacle == NULL)
	{
		on_shmem_exit(sign_off, 0);
		wire_shared->listener = MyLatch;
	}
	return obstacle;
}

static void
begin_round(bool latched, bool ticking)
{
	feed_deliver(latched);
	if (ticking)
		deadline_attend();
}

/* The horizon comes first, so that the snapshot sees all that is below it. */
static bool
push_snapshot(int64 *horizon)
{
	*horizon = changelog_horizon();
	PushActiveSnapshot(GetTransactionSnapshot());
	return !batch_is_unreported_in(GetActiveSnapshot());
}

static Moment
end_round(bool latched)
{
	if (latched)
		report_if_asked();
	return connection_unpark_due();
}

static void
greet(Connection *connection, const Handshake *handshake)
{
	if (handshake->session == 0)
		greeting_ask_for_session(connection, handshake);
	else if (serve_prepare_to_greet(connection))
		greeting_resume(connection, handshake);
}

static void
queue_for_writer(Connection *connection)
{
	connection_set_turn(connection, TURN_QUEUED);
}

static bool
renew_session(Connection *connection)
{
	return session_renew(&connection->caller, connection->session) == RESULT_OK;
}

/* Its deadline decides, since a stall of the server does not count against a client. */
static bool
survives_silence(Connection *connection)
{
	return session_check_alive(&connection->caller, connection->session) == RESULT_OK;
}

static bool
divert(Connection *connection, int32 opcode)
{
	if (!writes_include(opcode))
		return false;
	queue_for_writer(connection);
	return true;
}

const ListenerRole primary_role = {
	.read_only = false,
	.enter = enter,
	.exit_if_obsolete = stay,
	.attach = attach_in_background,
	.open = open_with_writer,
	.begin_round = begin_round,
	.push_snapshot = push_snapshot,
	.end_round = end_round,
	.greet = greet,
	.count_sessions = deadline_count,
	.open_session = queue_for_writer,
	.renew_session = renew_session,
	.survives_silence = survives_silence,
	.divert = divert,
};
