#include "postgres.h"

#include "base/blocker.h"
#include "base/database.h"
#include "base/xact.h"
#include "miscadmin.h"
#include "session/deadline.h"
#include "session/expiry.h"
#include "session/internal.h"

/* Batches are short, because notifications wait while one runs. */
#define TOMBSTONE_BATCH 2000
#define CLEAN_UP_BATCH_MS 10

/* Each search for expired sessions reads all of them. */
#define SEARCH_INTERVAL_MS 20

#define RETRY_MS 20
#define MAX_PATIENCE_MS 100

/* For a session that had none, when its holdings must outlast a failover. */
#define ASSUMED_TIMEOUT_MS 30000

typedef struct Tombstone
{
	RowId		row;
	int64		session;
	TimestampTz release_at; /* for a restart; until then Deadline.release decides */
} Tombstone;

static const size_t tombstone_columns[] = {offsetof(Tombstone, session),
										   offsetof(Tombstone, release_at)};

static const StoreTable tombstone_table = STORE_TABLE("tombstone", tombstone_columns);

static List *
all_sessions(void)
{
	return store_scan_all(store_scan(&session_table, NULL, NULL, 0, NULL), sizeof(Session));
}

bool
expiry_has_tombstone(int64 id, Snapshot snapshot)
{
	return store_get(&tombstone_table, &(Tombstone){.session = id}, snapshot);
}

/* By when a session's client must have noticed that it has ended. */
static int
notice_ms(const Session *session)
{
	return session->timeout_ms ? session->timeout_ms : ASSUMED_TIMEOUT_MS;
}

/* Returns false if there is no room for it. */
static bool
load_session(const Session *session)
{
	Tombstone tombstone = {.session = session->id};
	Deadline  known;

	/* A replacement of the extension was rolled back, and has held up heartbeats until now. */
	if (deadline_renew(session->id, session->owner, &known))
		return true;

	/* With a pid, its connection was to a server that has stopped since. */
	if (!store_get(&tombstone_table, &tombstone, NULL))
		return deadline_add(session, session->pid != 0 ? SESSION_EXPIRING : SESSION_LIVE);

	/* The tombstone may not have reached the standby, so it counts once it is written again. */
	if (!deadline_add(session, SESSION_EXPIRING))
		return false;
	deadline_set_release(session->id,
						 Min(clock_at(tombstone.release_at), clock_after_ms(notice_ms(session))));
	return true;
}

void
expiry_load(void)
{
	List	 *sessions = all_sessions();
	ListCell *cell;

	foreach (cell, sessions)
		if (!load_session(lfirst(cell)))
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("this database's %d sessions do not fit within coord.max_sessions",
						   list_length(sessions)),
					errhint("Raise it and restart the server."));
}

static void
mark_expired(Datum id)
{
	/* A worker that is told to stop gives up waiting for the standby. The next one tries again. */
	if (!ProcDiePending)
		deadline_advance(DatumGetInt64(id), SESSION_EXPIRED);
}

/* Writes even a tombstone that exists, so that this commit waits for the standby too. */
static void
write_tombstone(int64 id, int delay_ms)
{
	static const XactAction expiring = {.after_commit = mark_expired};
	Tombstone				tombstone = {.session = id};

	if (store_get(&tombstone_table, &tombstone, NULL))
		store_update(&tombstone_table, &tombstone);
	else
	{
		tombstone.release_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), delay_ms);
		store_insert(&tombstone_table, &tombstone);
		deadline_set_release(id, clock_after_ms(delay_ms));
	}
	xact_defer(&expiring, Int64GetDatum(id));
	duty_request_at_commit(DUTY_CLEAN_UP, MOMENT_AT_ONCE);
}

Moment
expiry_run(void)
{
	int64 *ids = palloc(TOMBSTONE_BATCH * sizeof(int64));
	Moment next;
	int	   count = deadline_take_due(ids, TOMBSTONE_BATCH, &next);

	for (int i = 0; i < count; i++)
	{
		write_tombstone(ids[i], 0);
		session_announce_end(ids[i]);
	}
	tally_add(TALLY_EXPIRIES, count);
	return next == MOMENT_AT_ONCE ? next : Max(next, clock_after_ms(SEARCH_INTERVAL_MS));
}

void
expiry_end_all(void)
{
	List	 *sessions = all_sessions();
	ListCell *cell;

	foreach (cell, sessions)
	{
		const Session *session = lfirst(cell);

		write_tombstone(session->id, notice_ms(session));
	}
}

void
expiry_adopt_if_unknown(int64 id)
{
	Session session;

	if (!session_find(id, &session))
		write_tombstone(id, 0);
}

/* Returns false if an open transaction holds something that the session had. */
static bool
clean_up_session(const Tombstone *tombstone, int64 overdue_ms)
{
	/* The longer it has been kept waiting, the longer it queues for a row that changes hands. */
	Caller caller = {.privileged = true, .patience_ms = (int) Min(overdue_ms / 4, MAX_PATIENCE_MS)};
	Session		session = {.id = tombstone->session};
	CoordResult locked = store_lock(&caller, &session_table, &session, LockTupleExclusive);

	if (session_release_holdings(&caller, session.id) != RESULT_OK || locked == RESULT_WOULD_BLOCK)
	{
		blocker_evict_overdue(&caller);
		return false;
	}
	if (locked == RESULT_OK)
		store_delete(&session_table, &session);
	store_delete(&tombstone_table, tombstone);
	session_forget_at_commit(session.id);
	return true;
}

Moment
expiry_clean_up(void)
{
	/* A pass goes on from batch to batch, so that sessions which are held up hide no others. */
	static Tombstone passed = {.session = 0};

	bool	   whole_pass = passed.session == 0;
	Moment	   batch_end = clock_after_ms(CLEAN_UP_BATCH_MS);
	Moment	   next = whole_pass ? MOMENT_NEVER : clock_after_ms(RETRY_MS);
	StoreScan *scan = store_scan(&tombstone_table, NULL, NULL, 0, NULL);
	bool	   more = true;

	store_scan_bound(scan, BTGreaterStrategyNumber, &passed);
	while (clock_now() < batch_end && (more = store_scan_next(scan, &passed)))
	{
		Deadline deadline = {.release = MOMENT_AT_ONCE}; /* a restore brings no session */
		Moment	 again = MOMENT_NEVER;
		int64	 overdue_us;

		deadline_read(passed.session, &deadline);
		overdue_us = clock_now() - deadline.release;
		if (overdue_us < 0)
			again = deadline.release;
		else if (!clean_up_session(&passed, overdue_us / 1000))
			again = clock_after_ms(RETRY_MS);
		next = Min(next, again);
	}
	store_scan_end(scan);
	if (more)
		return MOMENT_AT_ONCE;
	passed.session = 0;
	return next;
}
