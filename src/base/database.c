#include "postgres.h"

#include "base/database.h"
#include "base/shared.h"
#include "base/xact.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

typedef struct Directory
{
	Latch	*launcher;	 /* NULL while there is none */
	int		 slots_used; /* only grows, under directory_lock */
	Database slots[MAX_DATABASES];
} Directory;

typedef struct DutyRequest
{
	Duty   duty;
	Moment when;
} DutyRequest;

Database *my_database;

static Directory *directory;
static LWLock	 *directory_lock;

static Size
directory_size(void)
{
	return sizeof(Directory);
}

static void
directory_attach(const char *name)
{
	bool found;

	directory = ShmemInitStruct(name, directory_size(), &found);
	if (!found)
		memset(directory, 0, directory_size());
}

void
database_init(void)
{
	static const SharedArea area = {"pg_coord databases", directory_size, directory_attach,
									&directory_lock};

	shared_register(&area);
}

static Database *
find_slot(Oid id)
{
	for (int i = 0; i < directory->slots_used; i++)
		if (directory->slots[i].id == id)
			return &directory->slots[i];
	return NULL;
}

static void
clear_slot(Database *slot)
{
	memset(slot, 0, sizeof(Database));
	for (int duty = 0; duty < DUTY_COUNT; duty++)
		pg_atomic_init_u64(&slot->due[duty], MOMENT_NEVER);
	pg_atomic_init_u64(&slot->watches, 0);
	tallies_init(&slot->tallies);
	SpinLockInit(&slot->mutex);
	dlist_init(&slot->in_flight);
}

static Database *
take_free_slot(void)
{
	Database *slot = find_slot(InvalidOid);

	if (slot == NULL && directory->slots_used == MAX_DATABASES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("pg_coord serves at most %d databases of one server", MAX_DATABASES));
	if (slot == NULL)
		slot = &directory->slots[directory->slots_used++];

	clear_slot(slot);

	/* The launcher reads slots without the lock. */
	pg_write_barrier();
	slot->id = MyDatabaseId;
	return slot;
}

void
database_join(void)
{
	LWLockAcquire(directory_lock, LW_EXCLUSIVE);
	my_database = find_slot(MyDatabaseId);
	if (my_database == NULL)
		my_database = take_free_slot();
	LWLockRelease(directory_lock);
}

void
database_join_privately(void)
{
	static Database own;

	clear_slot(&own);
	own.id = MyDatabaseId;
	my_database = &own;
}

int
database_slots_used(void)
{
	return directory->slots_used;
}

Database *
database_slot(int index)
{
	return &directory->slots[index];
}

Database *
database_find(Oid id)
{
	Database *slot;

	LWLockAcquire(directory_lock, LW_SHARED);
	slot = find_slot(id);
	LWLockRelease(directory_lock);
	return slot;
}

void
database_release(Oid id)
{
	Database *slot;

	LWLockAcquire(directory_lock, LW_EXCLUSIVE);
	slot = find_slot(id);
	if (slot != NULL)
		slot->id = InvalidOid;
	LWLockRelease(directory_lock);
}

void
database_set_launcher(Latch *latch)
{
	directory->launcher = latch;
}

/* The latch lives in a PGPROC, so one whose process has just left is still safe to set. */
static bool
set_latch_if_any(Latch *const volatile *holder)
{
	Latch *latch = *holder;

	if (latch != NULL)
		SetLatch(latch);
	return latch != NULL;
}

void
database_wake_launcher(void)
{
	pg_memory_barrier();
	set_latch_if_any(&directory->launcher);
}

void
duty_request_in(Database *database, Duty duty, Moment when)
{
	pg_atomic_uint64 *due = &database->due[duty];
	uint64			  current;

	/* The past is stored as now, which shows later how long the duty has waited. */
	if (when != MOMENT_NEVER)
	{
		Moment now = clock_now();

		when = Max(when, now);
	}

	/* Pairs with duty_claim: either we see the claim, or the duty sees what we did before. */
	pg_memory_barrier();
	current = pg_atomic_read_u64(due);
	do
	{
		if (current <= (uint64) when)
			return;
	} while (!pg_atomic_compare_exchange_u64(due, &current, when));

	if (database->worker != MyLatch && !set_latch_if_any(&database->worker))
		database_wake_launcher();
}

void
duty_request(Duty duty, Moment when)
{
	duty_request_in(my_database, duty, when);
}

void
duty_request_all_in(Database *database)
{
	for (Duty duty = 0; duty < DUTY_COUNT; duty++)
		duty_request_in(database, duty, MOMENT_AT_ONCE);
}

static void
request_deferred(Datum argument)
{
	const DutyRequest *request = (const DutyRequest *) DatumGetPointer(argument);

	duty_request(request->duty, request->when);
}

void
duty_request_at_commit(Duty duty, Moment when)
{
	static const XactAction action = {.after_commit = request_deferred};
	DutyRequest *request = MemoryContextAlloc(TopTransactionContext, sizeof(DutyRequest));

	*request = (DutyRequest){duty, when};
	xact_defer(&action, PointerGetDatum(request));
}

bool
duty_claim(Duty duty, Moment now)
{
	if (pg_atomic_read_u64(&my_database->due[duty]) > (uint64) now)
		return false;
	pg_atomic_exchange_u64(&my_database->due[duty], MOMENT_NEVER);
	return true;
}

Moment
duty_next_due(Database *database)
{
	uint64 next = MOMENT_NEVER;

	for (int duty = 0; duty < DUTY_COUNT; duty++)
	{
		uint64 due = pg_atomic_read_u64(&database->due[duty]);

		next = Min(next, due);
	}
	return (Moment) next;
}

Moment
duty_waiting_since(void)
{
	Moment busy_since = my_database->busy_since;
	Moment due = duty_next_due(my_database);

	return busy_since != 0 ? Min(busy_since, due) : due;
}
