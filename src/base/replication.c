#include "postgres.h"

#include "base/atomic.h"
#include "base/replication.h"
#include "base/shared.h"
#include "base/wait.h"
#include "compat.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "storage/shmem.h"

/* PostgreSQL wakes only those who wait inside a commit, where a cancel cannot be an error. */
#define POLL_MS 10

typedef struct Commits
{
	pg_atomic_uint64 noted;
	pg_atomic_uint64 doubted; /* the end of those whose wait was cut short, until it is confirmed */
} Commits;

static Commits *commits;

static Size
replication_size(void)
{
	return sizeof(Commits);
}

static void
replication_attach(const char *name)
{
	bool found;

	commits = ShmemInitStruct(name, replication_size(), &found);
	if (found)
		return;
	pg_atomic_init_u64(&commits->noted, InvalidXLogRecPtr);
	pg_atomic_init_u64(&commits->doubted, InvalidXLogRecPtr);
}

void
replication_init(void)
{
	static const SharedArea area = {"pg_coord replication", replication_size, replication_attach};

	shared_register(&area);
}

static XLogRecPtr
read_end(pg_atomic_uint64 *end)
{
	pg_read_barrier();
	return pg_atomic_read_u64(end);
}

/* Whether a commit that ends there would be past its wait, or would not wait at all. */
static bool
is_released(XLogRecPtr end)
{
	bool released;

	LWLockAcquire(SyncRepLock, LW_SHARED);
	released = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= end || compat_sync_standbys_are_waived();
	LWLockRelease(SyncRepLock);
	return released;
}

/* A standby that has just become synchronous releases nobody until its next report. */
static bool
is_flushed_by_enough(XLogRecPtr end)
{
	SyncRepStandbyData *standbys;
	int					count = SyncRepGetCandidateStandbys(&standbys);
	int					flushed = 0;

	for (int i = 0; i < count; i++)
		flushed += standbys[i].flush >= end;
	pfree(standbys);
	return flushed >= SyncRepConfig->num_sync;
}

static bool
is_confirmed(XLogRecPtr end)
{
	if (end == InvalidXLogRecPtr)
		return true;
	if (!is_released(end) && (SyncRepConfig == NULL || !is_flushed_by_enough(end)))
		return false;
	pg_atomic_compare_exchange_u64(&commits->doubted, &end, InvalidXLogRecPtr);
	return true;
}

void
replication_note(XLogRecPtr end)
{
	atomic_raise(&commits->noted, end);
	if (max_wal_senders > 0 && SyncRepConfig != NULL && !is_released(end))
		atomic_raise(&commits->doubted, end);
}

XLogRecPtr
replication_noted(void)
{
	return read_end(&commits->noted);
}

bool
replication_is_confirmed(void)
{
	return is_confirmed(read_end(&commits->doubted));
}

void
replication_await_confirmation(void)
{
	XLogRecPtr end = read_end(&commits->doubted);

	while (!is_confirmed(end))
	{
		wait_for_latch(POLL_MS, WAIT_FOR_STANDBY);
		CHECK_FOR_INTERRUPTS();
	}
}
