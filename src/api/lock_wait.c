/*
 * CALL coord.lock: the one call that spans several transactions.
 *
 * It commits its place in the queue and sleeps in a fresh transaction, which has no snapshot and no
 * lock, so a sleeper costs other writers nothing. Each look at its place is a transaction too.
 */
#include "postgres.h"

#include "access/xact.h"
#include "api/door.h"
#include "api/lock_arguments.h"
#include "executor/spi.h"
#include "nodes/parsenodes.h"
#include "recipe/fence.h"
#include "recipe/waiter.h"
#include "session/session.h"
#include "utils/snapmgr.h"

PG_FUNCTION_INFO_V1(coord_lock);

/* Long enough for another call on the same lock to commit, short enough to answer a cancel. */
#define BRIEF_PATIENCE_MS 500

#define HINT_HELD "coord.locks shows who holds it."

static void
require_own_transactions(FunctionCallInfo fcinfo)
{
	bool atomic = !fcinfo->context || !IsA(fcinfo->context, CallContext) ||
				  castNode(CallContext, fcinfo->context)->atomic;

	/* The rest arise in a DO block or procedure, whose work and fences are not ours to end. */
	if (atomic || IsSubTransaction() || TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
		fence_was_entered())
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("coord.lock cannot run inside a transaction"),
			errdetail("It commits its place in the queue before it waits."),
			errhint("Call it in autocommit mode, or use coord.try_lock or coord.request_lock."));
}

static Caller *
begin_step(void)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	return sql_writer();
}

static void
end_step(void)
{
	PopActiveSnapshot();
	SPI_commit();
}

static void
raise_timeout(const char *path, const char *hint)
{
	raise_unless_ok(fail_with_hint(RESULT_WOULD_BLOCK, hint,
								   "lock \"%s\" was not granted within the wait", path));
}

/* Raises an error if the place is gone. A session is renewed only by getting the lock. */
static bool
is_granted(const Contender *place)
{
	Caller	 *caller = begin_step();
	Contender now;

	if (!contender_by_token(place->path, place->token, &now, NULL))
	{
		waiter_end();
		raise_unless_ok(session_use(caller, place->session, NULL));
		raise_unless_ok(fail_with_hint(RESULT_FENCED, "Call coord.lock again to queue anew.",
									   "the place in the queue of \"%s\" was taken away",
									   place->path));
	}
	if (now.granted_at != 0)
		raise_unless_ok(session_renew(caller, place->session));
	end_step();
	return now.granted_at != 0;
}

/* If an open transaction is in the way, the worker finishes this. */
static void
leave_queue(const Contender *place)
{
	Caller *caller = begin_step();
	Caller	leaver = {.privileged = true, .patience_ms = BRIEF_PATIENCE_MS};
	bool	left = waiter_leave(&leaver, place);

	sql_leave_session(caller, place->session);
	end_step();
	if (left)
		waiter_end();
}

/* Returns false on a timeout. A cancelled caller has left the queue when it gets the error. */
static bool
sleep_in_queue(const Contender *place, Moment until)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile cancel = NULL;
	volatile bool awoken = false;

	PG_TRY();
	{
		awoken = sleeper_wait_for_client(until);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		cancel = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (cancel != NULL)
	{
		SPI_rollback();
		leave_queue(place);
		ReThrowError(cancel);
	}
	return awoken;
}

/* Commits the place, and returns once it holds the lock. */
static void
await_grant(const Contender *place, Moment until)
{
	raise_unless_ok(waiter_begin(place));
	SPI_commit();
	sleeper_listen(contender_sleep_key(place->token));
	while (!is_granted(place))
		if (!sleep_in_queue(place, until))
		{
			leave_queue(place);
			raise_timeout(place->path, HINT_HELD);
		}
	sleeper_stop();
	waiter_end();
}

/* CALL coord.lock(path, session, wait, shared, permits, holder, token): sets the token. */
Datum
coord_lock(PG_FUNCTION_ARGS)
{
	Caller		caller = *sql_writer();
	bool		bounded = !PG_ARGISNULL(2);
	int64		wait_ms = bounded ? duration_argument(fcinfo, 2, 0, TTL_MAX_MS) : 0;
	Moment		until = bounded ? clock_after_ms(wait_ms) : MOMENT_NEVER;
	LockRequest request = lock_request_arguments(fcinfo, 3, !bounded || wait_ms > 0);
	Contender	contender;
	CoordResult result;
	TupleDesc	shape;

	require_own_transactions(fcinfo);

	/* What is allocated from here to SPI_finish outlives the commits. */
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	raise_unless_ok(session_renew(&caller, request.session));

	/* The wait also bounds that for an open transaction which has the lock's node. */
	if (bounded)
		caller.patience_ms = (int) Min(Max(wait_ms, BRIEF_PATIENCE_MS), PG_INT32_MAX);
	result = lock_request(&caller, &request, &contender);
	if (result == RESULT_WOULD_BLOCK)
		raise_timeout(request.path, "An open transaction is using the lock, or the session.");
	raise_unless_ok(result);

	if (contender.granted_at != 0)
	{
		sql_leave_session(&caller, request.session);
		SPI_commit();
	}
	else if (contender.token == 0)
		raise_timeout(request.path, HINT_HELD);
	else
	{
		PG_TRY();
		{
			await_grant(&contender, until);
		}
		PG_FINALLY();
		{
			waiter_abandon();
		}
		PG_END_TRY();
	}
	SPI_finish();

	get_call_result_type(fcinfo, NULL, &shape);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(
		BlessTupleDesc(shape), (Datum[]){Int64GetDatum(contender.token)}, (bool[]){false})));
}
