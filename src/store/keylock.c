#include "postgres.h"

#include "base/blocker.h"
#include "base/settings.h"
#include "base/xact.h"
#include "common/hashfn.h"
#include "compat.h"
#include "miscadmin.h"
#include "store/keylock.h"
#include "utils/resowner.h"

/* pg_locks.objsubid. The advisory lock functions use 1 and 2. */
#define FIRST_KIND 0x7A00

typedef struct Request
{
	LOCKTAG	 tag;
	LOCKMODE mode;
} Request;

LOCKTAG
keylock_tag(KeyKind kind, const void *name, size_t length)
{
	uint64	hash = hash_bytes_extended(name, (int) length, 0);
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash,
						 FIRST_KIND + kind);
	return tag;
}

/*
 * Only its owner can release a lock early, and one that was queued for in a subtransaction passes
 * to the enclosing transaction, not to the running portal. So the transaction owns them all.
 */
static ResourceOwner
own_as_transaction(void)
{
	ResourceOwner outer = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	return outer;
}

static bool
acquire(const Request *request, bool wait)
{
	ResourceOwner	  outer = own_as_transaction();
	LockAcquireResult result = LockAcquire(&request->tag, request->mode, false, !wait);

	CurrentResourceOwner = outer;
	return result != LOCKACQUIRE_NOT_AVAIL;
}

static void
queue_for_lock(void *request)
{
	acquire(request, true);
}

/* Notes the holders if it fails. */
static bool
try_lock(Caller *caller, const Request *request)
{
	VirtualTransactionId *holders;
	int					  count;

	if (acquire(request, false))
		return true;
	holders = GetLockConflicts(&request->tag, request->mode, &count);
	for (int i = 0; i < count; i++)
		blocker_note(caller, compat_vxid_proc(holders[i]));
	return false;
}

CoordResult
keylock_acquire(Caller *caller, LOCKTAG tag, LOCKMODE mode)
{
	Request request = {tag, mode};
	int		known_blockers = list_length(caller->blockers);

	xact_enlist();
	if (caller->patience_ms == PATIENCE_UNBOUNDED)
		queue_for_lock(&request);
	else if (!try_lock(caller, &request) &&
			 !(blocker_worth_queueing(caller, known_blockers) &&
			   blocker_queue(caller->patience_ms, queue_for_lock, &request)))
		return fail(RESULT_WOULD_BLOCK, "another transaction holds a lock that is needed");
	caller->blockers = list_truncate(caller->blockers, known_blockers);
	return RESULT_OK;
}

/* The caller will try again, and meanwhile the grace runs for this lock's holders alone. */
static CoordResult
seize_impatiently(Caller *caller, LOCKTAG tag, LOCKMODE mode)
{
	int			known_blockers = list_length(caller->blockers);
	CoordResult result = keylock_acquire(caller, tag, mode);

	if (result == RESULT_WOULD_BLOCK)
		blocker_evict_overdue(
			&(Caller){.blockers = list_copy_tail(caller->blockers, known_blockers)});
	return result;
}

CoordResult
keylock_seize(Caller *caller, LOCKTAG tag, LOCKMODE mode)
{
	Request request = {tag, mode};

	if (caller->patience_ms != PATIENCE_UNBOUNDED)
		return seize_impatiently(caller, tag, mode);

	/* A caller whose lock_timeout ends within the grace would never get to evict. */
	if (LockTimeout > 0 && LockTimeout <= setting_expiry_grace_ms)
		return keylock_acquire(caller, tag, mode);

	xact_enlist();
	while (!try_lock(caller, &request))
	{
		blocker_evict_overdue(caller);
		if (blocker_queue(setting_expiry_grace_ms, queue_for_lock, &request))
			break;
	}
	return RESULT_OK;
}

void
keylock_release(LOCKTAG tag, LOCKMODE mode)
{
	ResourceOwner outer = own_as_transaction();

	LockRelease(&tag, mode, false);
	CurrentResourceOwner = outer;
}
