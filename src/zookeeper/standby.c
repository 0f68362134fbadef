#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "base/database.h"
#include "log/changelog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"
#include "log/history.h"
#include "zookeeper/acceptor.h"
#include "zookeeper/feed.h"
#include "zookeeper/greeting.h"
#include "zookeeper/reply.h"
#include "zookeeper/role.h"
#include "zookeeper/serve.h"
#include "zookeeper/standby.h"
#include "zookeeper/watches.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* Replay wakes nobody. */
#define POLL_MS 10

/* No secret, since a local session holds nothing. It tells one from an old ensemble's session. */
#define LOCAL_PASSWORD "pg_coord standby"

StaticAssertDecl(sizeof(LOCAL_PASSWORD) == PASSWORD_BYTES + 1, "a password has a fixed length");

bool
standby_is_expected(void)
{
	return access(STANDBY_SIGNAL_FILE, F_OK) == 0;
}

static void
sign_off(int code, Datum unused)
{
	wire_shared->standby_listener = NULL;
}

static void
exit_if_promoted(void)
{
	if (!RecoveryInProgress())
		proc_exit(0); /* which asks not to be restarted */
}

static void
enter(void)
{
	exit_if_promoted();
	on_shmem_exit(sign_off, 0);
	wire_shared->standby_listener = MyLatch;
}

/* The database's slot in shared memory must stay untouched until the promotion loads it. */
static bool
attach(void)
{
	database_join_privately();
	my_database->installation = store_hold_installation();
	return OidIsValid(my_database->installation);
}

static void
begin_round(bool latched, bool ticking)
{
	static XLogRecPtr delivered;
	XLogRecPtr		  replayed = GetXLogReplayRecPtr(NULL);

	if (watches_count() > 0 && replayed != delivered && feed_open() != NULL)
		delivered = replayed;
}

/* Replay draws no positions, so the horizon is learnt from the snapshot. */
static bool
push_snapshot(int64 *horizon)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	exit_if_promoted();
	history_follow_replay(GetActiveSnapshot());
	*horizon = changelog_horizon();
	return true;
}

/* Nothing is parked here. */
static Moment
end_round(bool latched)
{
	return watches_count() > 0 ? clock_after_ms(POLL_MS) : MOMENT_NEVER;
}

/* The Java and C clients forget a local session when they reconnect. kazoo presents it. */
static bool
names_local_session(const Handshake *handshake)
{
	return handshake->session < 0 && handshake->password.length == PASSWORD_BYTES &&
		   memcmp(handshake->password.start, LOCAL_PASSWORD, PASSWORD_BYTES) == 0;
}

/* A client that is hung up on tries its next host. */
static void
greet(Connection *connection, const Handshake *handshake)
{
	static int64 opened;

	if (!handshake->read_only || (handshake->session != 0 && !names_local_session(handshake)))
		connection_close(connection, NULL);
	else if (!serve_prepare_to_read(connection))
		return;
	else if (handshake->last_zxid > changelog_last_drawn())
		connection_close(connection, "it has seen a higher zxid than this standby has replayed");
	else
		greeting_promise(connection, handshake, -(MyStartTimestamp + ++opened), LOCAL_PASSWORD);
}

static void
open_session(Connection *connection)
{
	greeting_conclude(connection, greeting_has_room());
}

/* A local session has no deadline but its connection's. */
static bool
renew_session(Connection *connection)
{
	return true;
}

static bool
survives_silence(Connection *connection)
{
	return false;
}

static bool
divert(Connection *connection, int32 opcode)
{
	Reply reply;

	if (!writes_include(opcode) && opcode != OP_SYNC && opcode != OP_CHECK && opcode != OP_RECONFIG)
		return false;
	reply = reply_begin(connection);
	reply_end(connection, &reply, opcode == OP_CLOSE_SESSION ? ZK_OK : ZK_NOT_READ_ONLY);
	return true;
}

const ListenerRole standby_role = {
	.read_only = true,
	.enter = enter,
	.exit_if_obsolete = exit_if_promoted,
	.attach = attach,
	.open = acceptor_open,
	.begin_round = begin_round,
	.push_snapshot = push_snapshot,
	.end_round = end_round,
	.greet = greet,
	.count_sessions = greeting_count_attached,
	.open_session = open_session,
	.renew_session = renew_session,
	.survives_silence = survives_silence,
	.divert = divert,
};
