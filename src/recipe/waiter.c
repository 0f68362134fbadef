#include "postgres.h"

#include "base/database.h"
#include "base/shared.h"
#include "base/xact.h"
#include "compat.h"
#include "miscadmin.h"
#include "recipe/lock.h"
#include "recipe/waiter.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/syscache.h"

/* An abandoned slot outlives its process, so there are some to spare. */
#define SLOTS (4 * MaxBackends)

#define WORKER_PATIENCE_MS 5
#define WORKER_RETRY_MS 20

typedef struct Slot
{
	int64 token; /* 0 in a free slot */
	int64 session;
	Oid	  database;
	int	  claims; /* by open transactions; the slot is not used again until they end */
	bool  relieved;
	bool  abandoned; /* the worker's from here on */
} Slot;

static Slot	  *slots;
static LWLock *slots_lock; /* guards all of every slot */
static Slot	  *my_slot;

static Size
slots_size(void)
{
	return mul_size(SLOTS, sizeof(Slot));
}

static void
slots_attach(const char *name)
{
	bool found;

	slots = ShmemInitStruct(name, slots_size(), &found);
	if (!found)
		memset(slots, 0, slots_size());
}

void
waiter_init(void)
{
	static const SharedArea area = {"pg_coord waiters", slots_size, slots_attach, &slots_lock};

	shared_register(&area);
}

static Slot
read_slot(const Slot *slot)
{
	Slot copy;

	LWLockAcquire(slots_lock, LW_SHARED);
	copy = *slot;
	LWLockRelease(slots_lock);
	return copy;
}

/* Frees the slot if it is still the one for that token. */
static void
free_slot(Slot *slot, int64 token)
{
	LWLockAcquire(slots_lock, LW_EXCLUSIVE);
	if (slot->token == token)
		*slot = (Slot){.claims = slot->claims};
	LWLockRelease(slots_lock);
}

static bool
take_slot(const Contender *contender)
{
	int first = compat_proc_number(MyProc);

	LWLockAcquire(slots_lock, LW_EXCLUSIVE);
	for (int i = 0; my_slot == NULL && i < SLOTS; i++)
	{
		Slot *slot = &slots[(first + i) % SLOTS];

		if (slot->token == 0 && slot->claims == 0)
		{
			*slot = (Slot){contender->token, contender->session, MyDatabaseId};
			my_slot = slot;
		}
	}
	LWLockRelease(slots_lock);
	return my_slot != NULL;
}

/* No worker will come for these. */
static void
free_slots_of_dropped_databases(void)
{
	for (int i = 0; i < SLOTS; i++)
	{
		Slot slot = read_slot(&slots[i]);

		if (slot.abandoned && !SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(slot.database)))
			free_slot(&slots[i], slot.token);
	}
}

static void
abandon_on_exit(int code, Datum unused)
{
	waiter_abandon();
}

CoordResult
waiter_begin(const Contender *contender)
{
	static bool watches_exit = false;

	Assert(my_slot == NULL);
	if (!watches_exit)
		before_shmem_exit(abandon_on_exit, 0);
	watches_exit = true;

	if (take_slot(contender))
		return RESULT_OK;
	free_slots_of_dropped_databases();
	if (take_slot(contender))
		return RESULT_OK;
	return fail_with_hint(RESULT_PAST_LIMIT,
						  "End the open transactions that have used locks, and try again.",
						  "too many waiters have given up and not yet left their queues");
}

void
waiter_end(void)
{
	if (my_slot != NULL)
		free_slot(my_slot, my_slot->token);
	my_slot = NULL;
}

static bool
answers_for_place(void *argument)
{
	Slot slot = read_slot(argument);

	return !slot.relieved && slot.claims == 0;
}

bool
waiter_leave(Caller *caller, const Contender *contender)
{
	bool removed;

	return answers_for_place(my_slot) &&
		   lock_remove(caller, contender, answers_for_place, my_slot, &removed) == RESULT_OK &&
		   removed;
}

void
waiter_abandon(void)
{
	if (my_slot == NULL)
		return;
	LWLockAcquire(slots_lock, LW_EXCLUSIVE);
	my_slot->abandoned = true;
	LWLockRelease(slots_lock);
	my_slot = NULL;
	duty_request(DUTY_LOCKS, MOMENT_AT_ONCE);
}

static void
settle_claim(Slot *slot, bool committed)
{
	LWLockAcquire(slots_lock, LW_EXCLUSIVE);
	slot->claims--;
	slot->relieved |= committed;
	LWLockRelease(slots_lock);
}

static void
confirm_claim(Datum slot)
{
	settle_claim((Slot *) DatumGetPointer(slot), true);
}

static void
withdraw_claim(Datum slot)
{
	settle_claim((Slot *) DatumGetPointer(slot), false);
}

bool
waiter_relieve(int64 token)
{
	static const XactAction claim = {.after_commit = confirm_claim, .on_abort = withdraw_claim};
	bool					found = false;

	LWLockAcquire(slots_lock, LW_EXCLUSIVE);
	for (Slot *slot = slots; slot < slots + SLOTS; slot++)
		if (slot->token == token)
		{
			xact_defer(&claim, PointerGetDatum(slot));
			slot->claims++;
			found = true;
		}
	LWLockRelease(slots_lock);
	return found;
}

/*
 * One place to a transaction, since the worker holds no node while it waits for another. A slot is
 * freed on the round after its place was removed, when that has committed.
 */
Moment
waiter_remove_abandoned(void)
{
	Caller worker = {.privileged = true, .patience_ms = WORKER_PATIENCE_MS};
	Moment due = MOMENT_NEVER;

	for (int i = 0; i < SLOTS; i++)
	{
		Slot	  slot = read_slot(&slots[i]);
		Contender contender;
		bool	  removed;

		if (!slot.abandoned || slot.database != MyDatabaseId)
			continue;
		if (slot.relieved || !contender_of_session(slot.session, slot.token, &contender))
			free_slot(&slots[i], slot.token);
		else if (slot.claims == 0 && lock_remove(&worker, &contender, answers_for_place, &slots[i],
												 &removed) == RESULT_OK)
			return MOMENT_AT_ONCE;
		else
			due = clock_after_ms(WORKER_RETRY_MS);
	}
	return due;
}
