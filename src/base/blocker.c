#include "postgres.h"

#include <signal.h>

#include "base/blocker.h"
#include "base/clock.h"
#include "base/settings.h"
#include "base/shared.h"
#include "base/tally.h"
#include "base/xact.h"
#include "compat.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

typedef struct Transaction
{
	int				   pid;
	LocalTransactionId lxid;
} Transaction;

typedef enum Fate
{
	FATE_COMMITS,
	FATE_EVICTED
} Fate;

/* One for each process. Whichever comes first decides: a transaction's commit or its eviction. */
typedef struct Verdict
{
	slock_t		mutex; /* guards the rest */
	Transaction transaction;
	Fate		fate;
	Transaction holding_up; /* the latest of this process to have held up an expiry */
} Verdict;

/* One for each process, private to the process that met it. */
typedef struct Sighting
{
	Transaction transaction;
	Moment		first_met;
	Moment		evict_at; /* 0 until it holds up an expiry; MOMENT_NEVER once it is signalled */
} Sighting;

typedef struct Queueing
{
	int patience_ms;
	void (*acquire)(void *argument);
	void *argument;
} Queueing;

static Verdict	*verdicts;
static Sighting *sightings;

static Size
verdicts_size(void)
{
	return mul_size(MaxBackends, sizeof(Verdict));
}

static void
verdicts_attach(const char *name)
{
	bool found;

	verdicts = ShmemInitStruct(name, verdicts_size(), &found);
	for (int i = 0; !found && i < MaxBackends; i++)
	{
		SpinLockInit(&verdicts[i].mutex);
		verdicts[i].transaction = verdicts[i].holding_up = (Transaction){0};
	}
}

void
blocker_init(void)
{
	static const SharedArea area = {"pg_coord verdicts", verdicts_size, verdicts_attach};

	shared_register(&area);
}

static Transaction
transaction_of(const volatile PGPROC *proc)
{
	return (Transaction){proc->pid, compat_proc_lxid(proc)};
}

static bool
same_transaction(Transaction a, Transaction b)
{
	return a.pid == b.pid && a.lxid == b.lxid;
}

/* Returns whether the transaction is still running and now has this fate. */
static bool
decide(PGPROC *proc, Transaction transaction, Fate fate)
{
	Verdict *verdict = &verdicts[compat_proc_number(proc)];
	bool	 decided = false;

	SpinLockAcquire(&verdict->mutex);
	if (same_transaction(transaction_of(proc), transaction))
	{
		if (!same_transaction(verdict->transaction, transaction))
		{
			verdict->transaction = transaction;
			verdict->fate = fate;
		}
		decided = verdict->fate == fate;
	}
	SpinLockRelease(&verdict->mutex);
	return decided;
}

void
blocker_begin_commit(void)
{
	if (!decide(MyProc, transaction_of(MyProc), FATE_COMMITS))
		ereport(
			FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
			errmsg("terminating connection because its transaction outlasted coord.expiry_grace"));
}

void
blocker_note(Caller *caller, PGPROC *proc)
{
	Transaction	  transaction;
	Sighting	 *sighting;
	MemoryContext outer;

	if (proc == NULL || proc == MyProc || compat_proc_number(proc) >= MaxBackends)
		return;
	transaction = transaction_of(proc);
	if (!LocalTransactionIdIsValid(transaction.lxid))
		return;

	if (sightings == NULL)
		sightings = MemoryContextAllocZero(TopMemoryContext, MaxBackends * sizeof(Sighting));
	sighting = &sightings[compat_proc_number(proc)];
	if (!same_transaction(sighting->transaction, transaction))
		*sighting = (Sighting){transaction, clock_now()};

	outer = MemoryContextSwitchTo(TopTransactionContext);
	caller->blockers = lappend_int(caller->blockers, compat_proc_number(proc));
	MemoryContextSwitchTo(outer);
}

bool
blocker_worth_queueing(const Caller *caller, int first)
{
	Moment long_ago = clock_after_ms(-caller->patience_ms);

	if (caller->patience_ms == PATIENCE_NONE)
		return false;

	/* A client's own process holds up nobody else, and each of its calls is owed the whole wait. */
	if (MyBackendType == B_BACKEND)
		return true;
	for (int i = first; i < list_length(caller->blockers); i++)
		if (sightings[list_nth_int(caller->blockers, i)].first_met <= long_ago)
			return false;
	return true;
}

static void
acquire_with_timeout(void *argument)
{
	const Queueing *queueing = argument;
	int				level = NewGUCNestLevel();

	set_config_option("lock_timeout", psprintf("%d", queueing->patience_ms), PGC_USERSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	queueing->acquire(queueing->argument);

	/* A timeout that fired as the lock was granted must not strike outside the subtransaction. */
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(true, level);
}

bool
blocker_queue(int patience_ms, void (*acquire)(void *), void *argument)
{
	Queueing queueing = {patience_ms, acquire, argument};

	return xact_try_unless(ERRCODE_LOCK_NOT_AVAILABLE, acquire_with_timeout, &queueing);
}

static void
evict(PGPROC *proc, Sighting *sighting)
{
	/* The verdict covers transactions that used us; the first test, one that locked our tables. */
	if (proc->syncRepState != SYNC_REP_NOT_WAITING ||
		!decide(proc, sighting->transaction, FATE_EVICTED))
		return;

	kill(sighting->transaction.pid, SIGTERM);
	sighting->evict_at = MOMENT_NEVER;
	tally_add(TALLY_EVICTIONS, 1);
	ereport(
		LOG, errmsg("pg_coord is terminating process %d", sighting->transaction.pid),
		errdetail(
			"Its transaction held up an expiry or a revocation for longer than coord.expiry_grace (%d ms).",
			setting_expiry_grace_ms));
}

static void
start_grace(Verdict *verdict, Sighting *sighting)
{
	sighting->evict_at = clock_after_ms(setting_expiry_grace_ms);
	SpinLockAcquire(&verdict->mutex);
	verdict->holding_up = sighting->transaction;
	SpinLockRelease(&verdict->mutex);
}

void
blocker_evict_overdue(Caller *caller)
{
	ListCell *cell;

	foreach (cell, caller->blockers)
	{
		Sighting *sighting = &sightings[lfirst_int(cell)];

		if (sighting->evict_at == 0)
			start_grace(&verdicts[lfirst_int(cell)], sighting);
		else if (sighting->evict_at <= clock_now())
			evict(GetPGProcByNumber(lfirst_int(cell)), sighting);
	}
	list_free(caller->blockers);
	caller->blockers = NIL;
}

List *
blocker_pids_holding_up(void)
{
	List *pids = NIL;

	for (int i = 0; i < MaxBackends; i++)
	{
		const PGPROC *proc = GetPGProcByNumber(i);
		Transaction	  blocker;

		SpinLockAcquire(&verdicts[i].mutex);
		blocker = verdicts[i].holding_up;
		SpinLockRelease(&verdicts[i].mutex);
		if (proc->databaseId == MyDatabaseId && blocker.pid != 0 &&
			same_transaction(blocker, transaction_of(proc)))
			pids = lappend_int(pids, blocker.pid);
	}
	return pids;
}
