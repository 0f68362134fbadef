#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "base/blocker.h"
#include "base/replication.h"
#include "base/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#define ANY_SQLSTATE 0

typedef struct Deferred
{
	const XactAction *action;
	Datum			  argument;
	SubTransactionId  subtransaction;
} Deferred;

static bool	  enlisted;
static bool	  wrote;
static uint64 epoch = 1;
static bool	  committing;
static bool	  vouches;
static List	 *deferred; /* oldest first, in TopTransactionContext */

static void
before_commit(void)
{
	ListCell *cell;

	blocker_begin_commit();
	committing = true;

	/* foreach also reaches the actions that these hooks defer. */
	foreach (cell, deferred)
	{
		const Deferred *item = lfirst(cell);

		if (item->action->before_commit)
			item->action->before_commit(item->argument);
	}

	/* Set this late, so that no SET in the transaction can take it back. */
	if (wrote && synchronous_commit < SYNCHRONOUS_COMMIT_ON)
		set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
}

static void
after_commit(void)
{
	ListCell *cell;

	if (wrote)
		replication_note(XactLastCommitEnd);
	foreach (cell, deferred)
	{
		const Deferred *item = lfirst(cell);

		if (item->action->after_commit)
			item->action->after_commit(item->argument);
	}
}

/* Subtransaction ids only grow, so what one and its children deferred is the list's tail. */
static void
abort_from(SubTransactionId subtransaction)
{
	while (deferred != NIL && ((Deferred *) llast(deferred))->subtransaction >= subtransaction)
	{
		Deferred *item = llast(deferred);

		deferred = list_delete_last(deferred);
		if (item->action->on_abort)
			item->action->on_abort(item->argument);
		pfree(item);
	}
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	/* The commit of a transaction that wrote waits for all earlier ones anyway. */
	if (event == XACT_EVENT_PRE_COMMIT && vouches && !wrote)
		replication_await_confirmation();
	vouches = false;
	if (event != XACT_EVENT_PRE_COMMIT)
		epoch++;

	if (!enlisted)
		return;
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			before_commit();
			return;
		case XACT_EVENT_PRE_PREPARE:
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has used pg_coord"),
				errdetail(
					"A prepared transaction would hold up the change log and the expiry of sessions."),
				errhint("Call pg_coord in a transaction of its own."));
			return;
		case XACT_EVENT_COMMIT:
			after_commit();
			break;
		case XACT_EVENT_ABORT:
			abort_from(TopSubTransactionId);
			break;
		default:
			return;
	}
	enlisted = wrote = committing = false;
	deferred = NIL;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction,
						SubTransactionId parent, void *unused)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	epoch++;
	abort_from(subtransaction);
}

void
xact_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

void
xact_defer(const XactAction *action, Datum argument)
{
	MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
	Deferred	 *item = palloc(sizeof(Deferred));

	*item = (Deferred){action, argument, GetCurrentSubTransactionId()};
	deferred = lappend(deferred, item);
	MemoryContextSwitchTo(outer);
	xact_enlist();
}

void
xact_enlist(void)
{
	enlisted = true;
}

void
xact_vouch_for_reads(void)
{
	vouches = true;
}

void
xact_require_primary(void)
{
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("this pg_coord function cannot run on a standby"),
				errhint("Connect to the primary, for example with target_session_attrs=primary."));
}

void
xact_require_writable(void)
{
	xact_require_primary();

	/* A transaction can turn read-only after a write, which its commit must still finish. */
	if (XactReadOnly && !committing)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("this pg_coord function cannot run in a read-only transaction"));
}

void
xact_note_write(void)
{
	xact_require_writable();
	enlisted = wrote = true;
}

bool
xact_has_written(void)
{
	return wrote;
}

uint64
xact_epoch(void)
{
	return epoch;
}

Savepoint
xact_begin_savepoint(void)
{
	Savepoint savepoint = {CurrentMemoryContext, CurrentResourceOwner};

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(savepoint.context);
	return savepoint;
}

void
xact_end_savepoint(Savepoint savepoint, bool keep)
{
	if (keep)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(savepoint.context);
	CurrentResourceOwner = savepoint.owner;
}

static int
try_catching(int sqlstate, void (*body)(void *), void *argument)
{
	Savepoint savepoint = xact_begin_savepoint();
	ErrorData *volatile error = NULL;
	int caught;

	PG_TRY();
	{
		body(argument);
		xact_end_savepoint(savepoint, true);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(savepoint.context);
		error = CopyErrorData();
		FlushErrorState();
		xact_end_savepoint(savepoint, false);
	}
	PG_END_TRY();

	if (error == NULL)
		return 0;
	caught = error->sqlerrcode;
	if (caught == ERRCODE_QUERY_CANCELED || (sqlstate != ANY_SQLSTATE && caught != sqlstate))
		ReThrowError(error);
	FreeErrorData(error);
	return caught;
}

int
xact_try(void (*body)(void *), void *argument)
{
	return try_catching(ANY_SQLSTATE, body, argument);
}

bool
xact_try_unless(int sqlstate, void (*body)(void *), void *argument)
{
	return try_catching(sqlstate, body, argument) == 0;
}
