/*
 * The listener's loop. A round reads every socket that has something, delivers what has committed,
 * serves the requests, hands the writes to the writer, and only then sends: once for each socket.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "session/deadline.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "worker/process.h"
#include "zookeeper/acceptor.h"
#include "zookeeper/batch.h"
#include "zookeeper/feed.h"
#include "zookeeper/greeting.h"
#include "zookeeper/poller.h"
#include "zookeeper/reply.h"
#include "zookeeper/report.h"
#include "zookeeper/role.h"
#include "zookeeper/security.h"
#include "zookeeper/serve.h"
#include "zookeeper/startup.h"
#include "zookeeper/watches.h"

/* For a client to send its handshake, or to read its last reply. */
#define COURTESY_MS 10000

/* A table that someone has locked, as VACUUM FULL does, is tried this long and this often. */
#define TABLE_LOCK_TIMEOUT "10ms"
#define TABLE_RETRY_MS 100

#define TICKS_PER_SECOND (1000 / DEADLINE_TICK_MS)

PGDLLEXPORT void coord_listener_main(Datum standby);

const ListenerRole *listener_role;

static MemoryContext round_context;

static void
on_socket(void *owner, uint32 events)
{
	Connection *connection = owner;

	if (connection == NULL)
	{
		acceptor_accept();
		return;
	}
	if (connection->phase != PHASE_CLOSED && (events & POLL_READABLE))
	{
		if (connection_receive(connection))
			greeting_renew(connection);
	}
	else if (events & POLL_BROKEN)
		connection_close(connection, NULL);
	if (events & POLL_WRITABLE)
		connection_settle(connection);
}

static void
look_after(Connection *connection, Moment now)
{
	int64 silent_ms = (now - connection->heard_at) / 1000;
	bool  waits_for_us = connection->turn != TURN_IDLE;

	if (connection->phase != PHASE_OPEN)
	{
		if (silent_ms > COURTESY_MS && (!waits_for_us || connection->input_ended))
			connection_close(connection,
							 connection->traffic.received ? NULL : "it sent no handshake");
		else if (connection->linger_until != 0)
			connection_settle(connection);
		return;
	}

	/* Or digests that prove nothing would keep its connection, and watches from before a reload. */
	if (connection_is_stranger(connection) &&
		(now - connection->greeted_at) / 1000 > connection->timeout_ms)
	{
		connection_close(connection, "it has not authenticated within its session timeout");
		return;
	}

	/* We have stopped reading, so we cannot tell whether it pings, only whether it is to blame. */
	if (connection_input_is_full(connection) &&
		(waits_for_us || connection->took_output_at > connection->heard_at))
		greeting_renew(connection);
	else if (silent_ms > connection->timeout_ms && !listener_role->survives_silence(connection))
		connection_close(connection, NULL);

	if (waits_for_us && connection->stuck && !connection_output_is_full(connection))
		reply_to_waiting_pings(connection);
	connection->stuck = waits_for_us;
}

static void
tick(void)
{
	static int ticks;
	Moment	   now = clock_now();
	dlist_iter iter;

	acceptor_resume();
	dlist_foreach (iter, &all_connections)
		look_after(dlist_container(Connection, all_link, iter.cur), now);
	if (++ticks == TICKS_PER_SECOND)
	{
		ticks = 0;
		report_discard();
		feed_open(); /* notices a dropped extension */
	}
}

static void
serve_round(bool ticking, bool latched)
{
	Connection *connection;

	while ((connection = connection_first(TURN_SNAPSHOT)) != NULL)
		connection_set_turn(connection, TURN_READY);
	listener_role->begin_round(latched, ticking);
	if (ticking)
		tick();
	serve_ready();
	feed_close();
}

/* An error costs the connection that was being served, unless a locked table is to blame. */
static void
recover(void)
{
	Connection *connection = serve_abandon();
	bool		locked = process_recover(ERRCODE_LOCK_NOT_AVAILABLE) == ERRCODE_LOCK_NOT_AVAILABLE;

	MemoryContextSwitchTo(round_context);
	feed_abandon(locked ? clock_after_ms(TABLE_RETRY_MS) : MOMENT_AT_ONCE);
	if (locked)
		return;
	if (connection == NULL)
		proc_exit(1); /* events may have been lost: clients must reconnect and catch up */
	connection_close(connection, "its request has failed");
}

static void
free_dead_connections(void)
{
	Connection *connection;

	while ((connection = connection_first(TURN_DEAD)) != NULL)
	{
		watches_forget(connection);
		greeting_forget(connection);
		connection_free(connection);
	}
}

static void
run_round(void)
{
	static Moment next_tick;
	static Moment next_retry;
	bool		  latched;
	bool		  ticking;

	latched = poller_wait(connection_first(TURN_READY) || batch_is_imminent()
							  ? MOMENT_AT_ONCE
							  : Min(next_tick, next_retry),
						  on_socket);
	process_check_signals();
	security_follow_settings();
	startup_yield_if_wanted();
	connection_unpark_due();
	ticking = clock_now() >= next_tick;
	if (ticking)
	{
		next_tick = clock_after_ms(DEADLINE_TICK_MS);
		latched = true; /* a wait for a lock may have reset it */
	}

	PG_TRY();
	{
		serve_round(ticking, latched);
	}
	PG_CATCH();
	{
		recover();
	}
	PG_END_TRY();

	batch_submit();
	connection_settle_all();
	free_dead_connections();
	next_retry = listener_role->end_round(latched);
	if (ticking)
		pgstat_report_stat(false); /* which wants no transaction, and paces itself */
	MemoryContextReset(round_context);
}

void
coord_listener_main(Datum standby)
{
	process_start();
	listener_role = DatumGetBool(standby) ? &standby_role : &primary_role;
	listener_role->enter();
	poller_start();
	connection_context =
		AllocSetContextCreate(TopMemoryContext, "ZooKeeper clients", ALLOCSET_DEFAULT_SIZES);
	round_context = AllocSetContextCreate(TopMemoryContext, "round", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(round_context);

	startup_run();
	SetConfigOption("lock_timeout", TABLE_LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);
	pgstat_report_activity(STATE_IDLE, "serving ZooKeeper clients");
	watches_start();
	feed_start();
	for (;;)
		run_round();
}
