/* Locking a row, and finding out who holds it. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/subtrans.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "base/blocker.h"
#include "base/xact.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "store/internal.h"
#include "utils/snapmgr.h"

typedef struct Attempt
{
	Relation	  heap;
	RowId		  row;
	LockTupleMode mode;
	TM_Result	  outcome;
} Attempt;

static TM_Result
lock_version(const Attempt *attempt, TupleTableSlot *slot, LockWaitPolicy policy)
{
	RowId		   row = attempt->row;
	TM_FailureData failure;

	return table_tuple_lock(attempt->heap, &row, SnapshotSelf, slot, GetCurrentCommandId(true),
							attempt->mode, policy, TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS,
							&failure);
}

/* Runs in a subtransaction, which must own and release the pins that it takes. */
static void
queue_for_version(void *argument)
{
	Attempt		   *attempt = argument;
	TupleTableSlot *slot = table_slot_create(attempt->heap, NULL);

	attempt->outcome = lock_version(attempt, slot, LockWaitBlock);
	ExecDropSingleTupleTableSlot(slot);
}

/* Visits the transactions, running or not, whose marks on the row conflict with the wanted lock. */
static void
visit_holders(TupleTableSlot *slot, LockTupleMode					  wanted,
			  void (*visit)(void *argument, TransactionId xid), void *argument)
{
	BufferHeapTupleTableSlot *pinned = (BufferHeapTupleTableSlot *) slot;
	MultiXactMember			 *members;
	int						  count;
	uint16					  infomask;
	TransactionId			  xmax;

	LockBuffer(pinned->buffer, BUFFER_LOCK_SHARE);
	infomask = pinned->base.tuple->t_data->t_infomask;
	xmax = HeapTupleHeaderGetRawXmax(pinned->base.tuple->t_data);
	LockBuffer(pinned->buffer, BUFFER_LOCK_UNLOCK);

	if (infomask & HEAP_XMAX_INVALID)
		return;
	if (!(infomask & HEAP_XMAX_IS_MULTI))
	{
		visit(argument, xmax);
		return;
	}
	count = GetMultiXactIdMembers(xmax, &members, false, HEAP_XMAX_IS_LOCKED_ONLY(infomask));
	for (int i = 0; i < count; i++)
		if (members[i].status != MultiXactStatusForKeyShare || wanted == LockTupleExclusive)
			visit(argument, members[i].xid);
}

static void
note_holder(void *caller, TransactionId xid)
{
	if (TransactionIdIsInProgress(xid))
		blocker_note(caller,
					 BackendPidGetProc(BackendXidGetPid(SubTransGetTopmostTransaction(xid))));
}

static TM_Result
lock_found_row(Caller *caller, Relation heap, TupleTableSlot *slot, LockTupleMode mode)
{
	Attempt attempt = {heap, slot->tts_tid, mode};
	int		known_blockers = list_length(caller->blockers);

	if (caller->patience_ms == PATIENCE_UNBOUNDED)
		return lock_version(&attempt, slot, LockWaitBlock);

	attempt.outcome = lock_version(&attempt, slot, LockWaitSkip);
	if (attempt.outcome != TM_WouldBlock)
		return attempt.outcome;

	visit_holders(slot, mode, note_holder, caller);
	if (!blocker_worth_queueing(caller, known_blockers) ||
		!blocker_queue(caller->patience_ms, queue_for_version, &attempt))
		return TM_WouldBlock;
	caller->blockers = list_truncate(caller->blockers, known_blockers);
	return attempt.outcome;
}

/* Gives TM_Invisible if the row is missing. */
static TM_Result
lock_newest(Caller *caller, const RowKey *key, LockTupleMode mode, void *row)
{
	TupleTableSlot *slot = table_slot_create(key->table->heap, NULL);
	TM_Result		outcome;

	/* A row that changed while we waited is looked up afresh: it may be gone, or made anew. */
	do
	{
		Finding finding = lookup_row(key, NULL, slot);

		if (finding == ROW_MISSING)
			outcome = TM_Invisible;
		else if (finding == ROW_OWN && mode != LockTupleExclusive)
			outcome = TM_Ok;
		else
			outcome = lock_found_row(caller, key->table->heap, slot, mode);
	} while (outcome == TM_Updated || outcome == TM_Deleted);

	if (outcome == TM_Ok)
		row_from_slot(key->table, slot, row);
	ExecDropSingleTupleTableSlot(slot);
	return outcome;
}

CoordResult
store_lock(Caller *caller, const StoreTable *layout, void *row, LockTupleMode mode)
{
	Table		   *table;
	RowKey			key;
	TupleTableSlot *gathered;
	TM_Result		outcome = TM_Ok;

	xact_require_writable();
	xact_enlist();
	table = table_begin(layout, RowExclusiveLock);
	key = row_key(table, row);

	/* Having updated a row is as good as any lock short of the strongest. */
	gathered = gather_find(&key);
	if (gathered != NULL && mode != LockTupleExclusive)
		row_from_slot(table, gathered, row);
	else
	{
		if (gathered != NULL)
			gather_flush();
		outcome = lock_newest(caller, &key, mode, row);
	}
	table_end(table);

	if (outcome == TM_Invisible)
		return fail(RESULT_NO_ROW, "a row of coord_store.%s is missing", layout->name);
	if (outcome == TM_WouldBlock)
		return fail(RESULT_WOULD_BLOCK, "another transaction holds a row of coord_store.%s",
					layout->name);
	if (outcome != TM_Ok)
		elog(ERROR, "unexpected outcome %d of locking a row of coord_store.%s", outcome,
			 layout->name);
	return RESULT_OK;
}

static void
await_holder(void *met_one, TransactionId xid)
{
	if (!TransactionIdIsValid(xid) || TransactionIdIsCurrentTransactionId(xid))
		return;
	XactLockTableWait(xid, NULL, NULL, XLTW_None);
	*(bool *) met_one = true;
}

bool
store_await_holders(const StoreTable *layout, const void *row)
{
	Table		   *table = table_begin(layout, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table->heap, NULL);
	RowId			id = *(const RowId *) row;
	bool			stale = !table_tuple_fetch_row_version(table->heap, &id, SnapshotAny, slot);

	if (!stale)
		visit_holders(slot, LockTupleExclusive, await_holder, &stale);
	ExecDropSingleTupleTableSlot(slot);
	table_end(table);
	return stale;
}
