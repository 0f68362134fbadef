#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "base/database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "log/history.h"
#include "zookeeper/feed.h"
#include "zookeeper/greeting.h"
#include "zookeeper/reply.h"
#include "zookeeper/standby.h"
#include "zookeeper/watches.h"
#include "zookeeper/writes.h"
#include "zookeeper/zookeeper.h"

/* Replay wakes nobody. */
#define POLL_MS 10

/* No secret, since a local session holds nothing. It tells one from an old ensemble's session. */
#define LOCAL_PASSWORD "pg_coord standby"

StaticAssertDecl(sizeof(LOCAL_PASSWORD) == PASSWORD_BYTES + 1, "a password has a fixed length");

bool on_standby;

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

void
standby_take_role(bool standby)
{
	Latch *predecessor = wire_shared->standby_listener;

	on_standby = standby;
	standby_exit_if_promoted();
	if (standby)
	{
		on_shmem_exit(sign_off, 0);
		wire_shared->standby_listener = MyLatch;
	}
	else if (predecessor != NULL)
		SetLatch(predecessor);
}

void
standby_exit_if_promoted(void)
{
	if (on_standby && !RecoveryInProgress())
		proc_exit(0); /* which asks not to be restarted */
}

/* The database's slot in shared memory must stay untouched until the promotion loads it. */
bool
standby_attach(void)
{
	database_join_privately();
	my_database->installation = store_hold_installation();
	return OidIsValid(my_database->installation);
}

void
standby_deliver(void)
{
	static XLogRecPtr delivered;
	XLogRecPtr		  replayed = GetXLogReplayRecPtr(NULL);

	if (watches_count() > 0 && replayed != delivered && feed_open() != NULL)
		delivered = replayed;
}

Moment
standby_next_poll(void)
{
	return watches_count() > 0 ? clock_after_ms(POLL_MS) : MOMENT_NEVER;
}

int64
standby_horizon(Snapshot snapshot)
{
	standby_exit_if_promoted();
	history_follow_replay(snapshot);
	return changelog_horizon();
}

/* The Java and C clients forget a local session when they reconnect. kazoo presents it. */
static bool
names_local_session(const Handshake *handshake)
{
	return handshake->session < 0 && handshake->password.length == PASSWORD_BYTES &&
		   memcmp(handshake->password.start, LOCAL_PASSWORD, PASSWORD_BYTES) == 0;
}

bool
standby_admits(const Handshake *handshake)
{
	return handshake->read_only && (handshake->session == 0 || names_local_session(handshake));
}

void
standby_greet(Connection *connection, const Handshake *handshake)
{
	static int64 opened;

	if (handshake->last_zxid > changelog_last_drawn())
		connection_close(connection, "it has seen a higher zxid than this standby has replayed");
	else
		greeting_promise(connection, handshake, -(MyStartTimestamp + ++opened), LOCAL_PASSWORD);
}

bool
standby_intercepts(int32 opcode)
{
	return on_standby && (writes_include(opcode) || opcode == OP_SYNC || opcode == OP_CHECK ||
						  opcode == OP_RECONFIG);
}

void
standby_answer(Connection *connection)
{
	Reply reply = reply_begin(connection);

	reply_end(connection, &reply, reply.opcode == OP_CLOSE_SESSION ? ZK_OK : ZK_NOT_READ_ONLY);
}
