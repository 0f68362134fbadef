/*
 * table_lock is held exclusively only to add or remove a session or to make up for a stall, so
 * heartbeats wait neither for each other nor for the search for expired sessions.
 */
#include "postgres.h"

#include "base/database.h"
#include "base/settings.h"
#include "base/shared.h"
#include "miscadmin.h"
#include "session/deadline.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"

#define STALL_MS (2 * DEADLINE_TICK_MS)

typedef struct EntryKey
{
	Oid	  database;
	Oid	  installation;
	int64 session;
} EntryKey;

typedef struct Entry
{
	EntryKey key;
	slock_t	 mutex; /* guards the deadline, together with table_lock in any mode */
	Deadline deadline;
} Entry;

static HTAB				*entries;
static LWLock			*table_lock;
static pg_atomic_uint64 *last_tick;

static Oid my_installation;

static Size
deadline_size(void)
{
	return add_size(hash_estimate_size(setting_max_sessions, sizeof(Entry)), PG_CACHE_LINE_SIZE);
}

static void
deadline_attach(const char *name)
{
	HASHCTL control = {.keysize = sizeof(EntryKey), .entrysize = sizeof(Entry)};
	bool	found;

	entries = ShmemInitHash(name, setting_max_sessions, setting_max_sessions, &control,
							HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
	last_tick = ShmemInitStruct("pg_coord tick", sizeof(*last_tick), &found);
	if (!found)
		pg_atomic_init_u64(last_tick, 0);
}

void
deadline_init(void)
{
	static const SharedArea area = {"pg_coord sessions", deadline_size, deadline_attach,
									&table_lock};

	shared_register(&area);
}

void
deadline_use_installation(Oid installation)
{
	my_installation = installation;
}

static EntryKey
key_of(int64 id)
{
	return (EntryKey){my_database->id, my_installation, id};
}

static bool
is_ours(const Entry *entry)
{
	return entry->key.database == my_database->id && entry->key.installation == my_installation;
}

static void
restart_timeout(Deadline *deadline, Moment now)
{
	if (deadline->state == SESSION_LIVE && deadline->timeout_ms != 0)
		deadline->at = now + (int64) deadline->timeout_ms * 1000;
}

bool
deadline_add(const Session *session, SessionState state)
{
	EntryKey key = key_of(session->id);
	Deadline deadline = {.at = MOMENT_NEVER,
						 .state = state,
						 .timeout_ms = session->timeout_ms,
						 .owner = session->owner,
						 .pid = session->pid,
						 .listened = state != SESSION_OPENING,
						 .channel = session_channel(session)};
	Entry	*entry;
	bool	 found;
	bool	 first;

	restart_timeout(&deadline, clock_now());
	LWLockAcquire(table_lock, LW_EXCLUSIVE);
	first = deadline_count() == 0;
	entry = hash_search(entries, &key, HASH_ENTER_NULL, &found);
	if (entry != NULL && !found)
	{
		SpinLockInit(&entry->mutex);
		entry->deadline = deadline;
	}

	/* Nobody ticked while there were no sessions, and that was no stall. */
	if (first)
		pg_atomic_write_u64(last_tick, clock_now());
	LWLockRelease(table_lock);
	if (first)
		database_wake_launcher();
	return entry != NULL;
}

void
deadline_remove(int64 id)
{
	EntryKey key = key_of(id);

	LWLockAcquire(table_lock, LW_EXCLUSIVE);
	hash_search(entries, &key, HASH_REMOVE, NULL);
	LWLockRelease(table_lock);
}

/* Returns NULL, holding nothing, or an entry to pass to unlock_entry. */
static Entry *
lock_entry(int64 id)
{
	EntryKey key = key_of(id);
	Entry	*entry;

	LWLockAcquire(table_lock, LW_SHARED);
	entry = hash_search(entries, &key, HASH_FIND, NULL);
	if (entry != NULL)
		SpinLockAcquire(&entry->mutex);
	else
		LWLockRelease(table_lock);
	return entry;
}

static void
unlock_entry(Entry *entry)
{
	SpinLockRelease(&entry->mutex);
	LWLockRelease(table_lock);
}

bool
deadline_read(int64 id, Deadline *deadline)
{
	Entry *entry = lock_entry(id);

	if (entry == NULL)
		return false;
	*deadline = entry->deadline;
	unlock_entry(entry);
	return true;
}

bool
deadline_renew(int64 id, Oid owner, Deadline *deadline)
{
	Moment now = clock_now();
	Entry *entry = lock_entry(id);
	bool   renewed;

	if (entry == NULL)
		return false;
	renewed = entry->deadline.owner == owner && entry->deadline.state <= SESSION_LIVE &&
			  entry->deadline.closer != MyProcPid;
	if (renewed)
		restart_timeout(&entry->deadline, now);
	*deadline = entry->deadline;
	unlock_entry(entry);
	if (renewed)
		tally_add(TALLY_RENEWALS, 1);
	return true;
}

void
deadline_advance(int64 id, SessionState state)
{
	Moment now = clock_now();
	Entry *entry = lock_entry(id);
	Moment at;

	if (entry == NULL)
		return;
	entry->deadline.state = Max(entry->deadline.state, state);
	restart_timeout(&entry->deadline, now);
	at = entry->deadline.at;
	unlock_entry(entry);
	if (state == SESSION_LIVE)
		duty_request(DUTY_EXPIRE, at);
}

void
deadline_set_closer(int64 id, int32 pid)
{
	Entry *entry = lock_entry(id);

	if (entry == NULL)
		return;
	entry->deadline.closer = pid;
	unlock_entry(entry);
}

void
deadline_set_listened(int64 id)
{
	Entry *entry = lock_entry(id);

	if (entry == NULL)
		return;
	entry->deadline.listened = true;
	unlock_entry(entry);
}

void
deadline_set_release(int64 id, Moment release)
{
	Entry *entry = lock_entry(id);

	if (entry == NULL)
		return;
	entry->deadline.release = release;
	unlock_entry(entry);
}

void
deadline_disconnect(void)
{
	HASH_SEQ_STATUS scan;
	Entry		   *entry;

	LWLockAcquire(table_lock, LW_SHARED);
	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (!is_ours(entry) || entry->deadline.pid != MyProcPid)
			continue;
		SpinLockAcquire(&entry->mutex);
		if (entry->deadline.state == SESSION_LIVE)
			entry->deadline.state = SESSION_EXPIRING;
		SpinLockRelease(&entry->mutex);
	}
	LWLockRelease(table_lock);
	duty_request(DUTY_EXPIRE, MOMENT_AT_ONCE);
}

void
deadline_forget(Oid database, Oid installation)
{
	HASH_SEQ_STATUS scan;
	Entry		   *entry;

	LWLockAcquire(table_lock, LW_EXCLUSIVE);
	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->key.database == database &&
			(!OidIsValid(installation) || entry->key.installation == installation))
			hash_search(entries, &entry->key, HASH_REMOVE, NULL);
	LWLockRelease(table_lock);
}

/* Nobody gets more than a heartbeat would give now. */
static void
give_back(int64 stalled_us, Moment now, bool attended_only)
{
	HASH_SEQ_STATUS scan;
	Entry		   *entry;

	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		Deadline *deadline = &entry->deadline;

		if (attended_only && (!is_ours(entry) || OidIsValid(deadline->owner)))
			continue;
		if (deadline->state == SESSION_LIVE && deadline->at != MOMENT_NEVER)
			deadline->at =
				Min(deadline->at + stalled_us, now + (int64) deadline->timeout_ms * 1000);
	}
}

/* Returns the moment up to which stalls are accounted for. */
static Moment
account_for_stall(void)
{
	Moment now = clock_now();
	Moment last = (Moment) pg_atomic_read_u64(last_tick);

	if (now - last <= (int64) STALL_MS * 1000 || deadline_count() == 0)
	{
		/* Whoever loses this race has a tick about as new as ours. */
		if (now > last)
			pg_atomic_compare_exchange_u64(last_tick, (uint64 *) &last, now);
		return now;
	}

	/* The tick moves only after the deadlines, so that nobody expires a session in between. */
	LWLockAcquire(table_lock, LW_EXCLUSIVE);
	now = clock_now();
	give_back(now - (Moment) pg_atomic_read_u64(last_tick), now, false);
	pg_atomic_write_u64(last_tick, now);
	LWLockRelease(table_lock);
	return now;
}

Moment
deadline_tick(void)
{
	Moment now = account_for_stall();

	return deadline_count() > 0 ? now + (int64) DEADLINE_TICK_MS * 1000 : MOMENT_NEVER;
}

void
deadline_attend(void)
{
	Moment now = clock_now();
	Moment last = my_database->attended;

	if (last != 0 && now - last > (int64) STALL_MS * 1000)
	{
		LWLockAcquire(table_lock, LW_EXCLUSIVE);
		give_back(now - last, now, true);
		LWLockRelease(table_lock);
	}
	my_database->attended = now;
}

/* The moment by which the deadline is judged. */
static Moment
time_for(const Deadline *deadline, Moment now)
{
	if (OidIsValid(deadline->owner) || my_database->attended == 0)
		return now;
	return Min(now, my_database->attended + (int64) STALL_MS * 1000);
}

int
deadline_take_due(int64 *ids, int max, Moment *next)
{
	Moment			now = account_for_stall();
	int				count = 0;
	HASH_SEQ_STATUS scan;
	Entry		   *entry;

	*next = MOMENT_NEVER;
	LWLockAcquire(table_lock, LW_SHARED);
	hash_seq_init(&scan, entries);
	while (count < max && (entry = hash_seq_search(&scan)) != NULL)
	{
		Deadline *deadline = &entry->deadline;

		if (!is_ours(entry))
			continue;
		SpinLockAcquire(&entry->mutex);
		if (deadline->state == SESSION_LIVE && deadline->at <= time_for(deadline, now))
			deadline->state = SESSION_EXPIRING;
		if (deadline->state == SESSION_EXPIRING)
			ids[count++] = entry->key.session;
		else if (deadline->state == SESSION_LIVE)
			*next = Min(*next, deadline->at);
		SpinLockRelease(&entry->mutex);
	}
	if (count == max)
	{
		hash_seq_term(&scan);
		*next = MOMENT_AT_ONCE;
	}
	LWLockRelease(table_lock);
	return count;
}

long
deadline_count(void)
{
	return hash_get_num_entries(entries);
}
