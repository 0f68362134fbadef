/* Opening, using and closing a session. */
#include "postgres.h"

#include "base/counter.h"
#include "base/settings.h"
#include "base/xact.h"
#include "compat.h"
#include "miscadmin.h"
#include "session/deadline.h"
#include "session/internal.h"
#include "storage/ipc.h"
#include "log/changelog.h"

/* A tombstone takes a millisecond, unless the worker cannot start or cannot commit. */
#define TOMBSTONE_WAIT_MS 30000

static const size_t session_columns[] = {
	offsetof(Session, id),	   offsetof(Session, opened_at), offsetof(Session, timeout_ms),
	offsetof(Session, owner),  offsetof(Session, pid),		 offsetof(Session, name),
	offsetof(Session, secret),
};

const StoreTable session_table = STORE_TABLE("session", session_columns);

static void
start_deadline(Datum id)
{
	deadline_advance(DatumGetInt64(id), SESSION_LIVE);
}

static void
remove_deadline(Datum id)
{
	deadline_remove(DatumGetInt64(id));
}

static void
undo_close(Datum id)
{
	deadline_set_closer(DatumGetInt64(id), 0);
}

static void
end_with_connection(int code, Datum unused)
{
	deadline_disconnect();
}

static bytea *
new_secret(void)
{
	bytea *secret = palloc(VARHDRSZ + SESSION_SECRET_BYTES);

	SET_VARSIZE(secret, VARHDRSZ + SESSION_SECRET_BYTES);
	if (!pg_strong_random(VARDATA(secret), SESSION_SECRET_BYTES))
		elog(ERROR, "could not generate a session's secret");
	return secret;
}

static CoordResult
add_session(Session *session)
{
	static const XactAction opening = {.after_commit = start_deadline, .on_abort = remove_deadline};

	session->opened_at = GetCurrentTimestamp();
	xact_defer(&opening, Int64GetDatum(session->id));
	if (!deadline_add(session, SESSION_OPENING))
		return fail_with_hint(RESULT_PAST_LIMIT,
							  "Close some, or raise coord.max_sessions and restart the server.",
							  "the server already has %d sessions", setting_max_sessions);
	store_insert(&session_table, session);
	changelog_mark();
	return RESULT_OK;
}

CoordResult
session_open(Caller *caller, int64 timeout_ms, const char *name, bool close_on_disconnect,
			 Session *session)
{
	static bool watches_exit = false;

	if (timeout_ms == 0 && !close_on_disconnect)
		return fail_with_hint(RESULT_BAD_ARGUMENT,
							  "Give a timeout, or pass close_on_disconnect => true.",
							  "a session without a timeout would never end");
	if (timeout_ms != 0 &&
		(timeout_ms < SESSION_MIN_TIMEOUT_MS || timeout_ms > SESSION_MAX_TIMEOUT_MS))
		return fail(RESULT_BAD_ARGUMENT, "timeout of %lld ms is not between 100 ms and 24 hours",
					(long long) timeout_ms);
	if (name != NULL && strlen(name) > SESSION_NAME_MAX_BYTES)
		return fail(RESULT_PAST_LIMIT, "a session's name has at most %d bytes",
					SESSION_NAME_MAX_BYTES);

	*session = (Session){.id = counter_next(),
						 .timeout_ms = (int32) timeout_ms,
						 .owner = caller->role,
						 .pid = close_on_disconnect ? MyProcPid : 0,
						 .name = name,
						 .secret = new_secret()};
	RETURN_UNLESS_OK(add_session(session));

	if (close_on_disconnect && !watches_exit)
	{
		before_shmem_exit(end_with_connection, 0);
		watches_exit = true;
	}
	return RESULT_OK;
}

CoordResult
session_open_as(int64 id, const char *password, int32 timeout_ms, const char *name)
{
	Session session = {.id = id, .timeout_ms = timeout_ms, .name = name, .secret = new_secret()};

	memcpy(VARDATA(session.secret) + sizeof(SessionChannel), password, SESSION_PASSWORD_BYTES);
	return add_session(&session);
}

const char *
session_password(const Session *session)
{
	const bytea *secret = store_bytes(session->secret);

	return VARDATA_ANY(secret) + sizeof(SessionChannel);
}

static CoordResult
session_expired(int64 id)
{
	return fail(RESULT_SESSION_EXPIRED, "session %lld has expired or does not exist",
				(long long) id);
}

static bool
has_ended(const Deadline *deadline)
{
	return deadline->state == SESSION_EXPIRED || deadline->closer == MyProcPid;
}

static CoordResult
read_unless_ended(int64 id, Deadline *deadline)
{
	return deadline_read(id, deadline) && !has_ended(deadline) ? RESULT_OK : session_expired(id);
}

/* An expiry is reported only once its tombstone is durable: a crash must not bring it back. */
static CoordResult
await_verdict(const Caller *caller, int64 id, Deadline *deadline)
{
	Moment give_up = 0;

	while (deadline->state == SESSION_EXPIRING)
	{
		if (give_up == 0)
			give_up = clock_after_ms(TOMBSTONE_WAIT_MS);
		if (caller->patience_ms != PATIENCE_UNBOUNDED || clock_now() >= give_up)
			return fail_with_hint(
				RESULT_WOULD_BLOCK,
				"Treat it as lost. The server's log says why pg_coord's worker is held up.",
				"session %lld is expiring", (long long) id);
		sleeper_doze();
		RETURN_UNLESS_OK(read_unless_ended(id, deadline));
	}
	return RESULT_OK;
}

CoordResult
session_check_alive(Caller *caller, int64 id)
{
	Deadline deadline;

	RETURN_UNLESS_OK(read_unless_ended(id, &deadline));
	return await_verdict(caller, id, &deadline);
}

bool
session_permits(const Caller *caller, Oid owner)
{
	return owner == caller->role || store_is_owner(caller);
}

static CoordResult
renew_as(Oid owner, int64 id, Deadline *deadline)
{
	return deadline_renew(id, owner, deadline) && !has_ended(deadline) ? RESULT_OK
																	   : session_expired(id);
}

CoordResult
session_renew(Caller *caller, int64 id)
{
	Deadline deadline;

	RETURN_UNLESS_OK(renew_as(caller->role, id, &deadline));
	if (!session_permits(caller, deadline.owner))
		return fail_with_hint(RESULT_NOT_ALLOWED, "Only the role that opened a session can use it.",
							  "permission denied for session %lld", (long long) id);

	/* Who else may renew it is in the catalogs, which cannot be read under the session's lock. */
	if (deadline.owner != caller->role)
		RETURN_UNLESS_OK(renew_as(deadline.owner, id, &deadline));
	return await_verdict(caller, id, &deadline);
}

static CoordResult
renew_and_lock(Caller *caller, int64 id, LockTupleMode mode, Session *session)
{
	Session		row = {.id = id};
	CoordResult result;

	RETURN_UNLESS_OK(session_renew(caller, id));
	result = store_lock(caller, &session_table, &row, mode);
	if (session != NULL)
		*session = row;
	return result == RESULT_NO_ROW ? session_expired(id) : result;
}

CoordResult
session_use(Caller *caller, int64 id, Session *session)
{
	return renew_and_lock(caller, id, LockTupleKeyShare, session);
}

CoordResult
session_use_exclusively(Caller *caller, int64 id, Session *session)
{
	return renew_and_lock(caller, id, LockTupleNoKeyExclusive, session);
}

bool
session_find(int64 id, Session *session)
{
	session->id = id;
	return store_get(&session_table, session, NULL);
}

void
session_forget_at_commit(int64 id)
{
	static const XactAction closing = {.after_commit = remove_deadline, .on_abort = undo_close};

	xact_defer(&closing, Int64GetDatum(id));
	deadline_set_closer(id, MyProcPid);
}

CoordResult
session_close(Caller *caller, int64 id)
{
	Session session;

	RETURN_UNLESS_OK(renew_and_lock(caller, id, LockTupleExclusive, &session));
	RETURN_UNLESS_OK(session_release_holdings(caller, id));
	store_delete(&session_table, &session);
	session_forget_at_commit(id);
	session_announce_end(id);
	return RESULT_OK;
}

CoordResult
session_reveal_channel(Caller *caller, int64 id, char **name)
{
	Deadline deadline;

	RETURN_UNLESS_OK(session_renew(caller, id));
	deadline_set_listened(id);
	RETURN_UNLESS_OK(read_unless_ended(id, &deadline));
	*name = session_channel_name(&deadline.channel);
	return RESULT_OK;
}
