/*
 * The launcher starts a worker for each database that has a duty due and no worker.
 *
 * It cannot see into databases. So it sends a worker into each one once, when the server starts
 * and when a database is made; from then on, those with the extension have a slot in shared memory.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "base/compare.h"
#include "base/shared.h"
#include "base/wait.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "worker/process.h"
#include "worker/worker.h"
#include "worker/yield.h"

#define RESTART_SECONDS 1
#define CLOCK_WATCH_MS 60000
#define RETRY_MS 50
#define FAILED_START_DELAY_MS 2000
#define COMPLAINT_INTERVAL_MS 600000

/* Single words, read without a lock. */
typedef struct LauncherShared
{
	volatile bool short_of_slots;
	volatile bool databases_changed;
} LauncherShared;

/* What the launcher knows of one database. */
typedef struct Post
{
	Oid						database; /* the key */
	bool					unvisited;
	bool					listed;
	BackgroundWorkerHandle *handle; /* NULL while we have no worker there */
	uint32					workers_started_before;
	Moment					last_start;
	Moment					not_before;
} Post;

static LauncherShared *launcher;
static HTAB			  *posts;

PGDLLEXPORT void coord_launcher_main(Datum unused);

static Size
launcher_size(void)
{
	return sizeof(LauncherShared);
}

static void
launcher_attach(const char *name)
{
	bool found;

	launcher = ShmemInitStruct(name, launcher_size(), &found);
	if (!found)
		*launcher = (LauncherShared){false, false};
}

void
launcher_init(void)
{
	static const SharedArea area = {"pg_coord launcher", launcher_size, launcher_attach};
	BackgroundWorker		worker = process_describe("pg_coord launcher", "coord_launcher_main");

	shared_register(&area);
	worker.bgw_restart_time = RESTART_SECONDS;
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&worker);
}

bool
launcher_is_short_of_slots(void)
{
	return launcher->short_of_slots;
}

void
launcher_note_databases_changed(void)
{
	launcher->databases_changed = true;
	database_wake_launcher();
}

static void
list_databases(void)
{
	Relation	  catalog;
	TableScanDesc scan;
	HeapTuple	  tuple;

	process_begin("listing databases");
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		bool			 found;
		Post			*post = hash_search(posts, &database->oid, HASH_ENTER, &found);

		if (!found)
			*post =
				(Post){.database = database->oid,
					   .unvisited = database->datallowconn && !database_is_invalid_form(database)};
		post->listed = !database_is_invalid_form(database);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	process_commit();
}

static List *
all_posts(void)
{
	List		   *all = NIL;
	HASH_SEQ_STATUS scan;
	Post		   *post;

	hash_seq_init(&scan, posts);
	while ((post = hash_seq_search(&scan)) != NULL)
		all = lappend(all, post);
	return all;
}

/* Returns false while its worker runs. */
static bool
reap(Post *post, const Database *slot)
{
	pid_t pid;

	if (post->handle == NULL)
		return true;
	if (GetBackgroundWorkerPid(post->handle, &pid) != BGWH_STOPPED)
		return false;
	pfree(post->handle);
	post->handle = NULL;
	if (slot != NULL && slot->workers_started == post->workers_started_before)
		post->not_before = clock_after_ms(FAILED_START_DELAY_MS);
	return true;
}

/* Returns false if there is no free worker slot. */
static bool
start_worker(Post *post, const Database *slot)
{
	BackgroundWorker worker = process_describe("pg_coord worker", "coord_worker_main");
	MemoryContext	 outer = MemoryContextSwitchTo(TopMemoryContext);
	bool			 started;

	snprintf(worker.bgw_name, sizeof(worker.bgw_name), "pg_coord worker for database %u",
			 post->database);
	worker.bgw_main_arg = ObjectIdGetDatum(post->database);
	worker.bgw_notify_pid = MyProcPid;
	post->workers_started_before = slot ? slot->workers_started : 0;
	started = RegisterDynamicBackgroundWorker(&worker, &post->handle);
	MemoryContextSwitchTo(outer);

	if (started)
	{
		post->unvisited = false;
		post->last_start = clock_now();
	}
	return started;
}

/* Asks the workers that we have to make room. */
static void
announce_shortage(void)
{
	for (int i = 0; i < database_slots_used(); i++)
	{
		Latch *worker = database_slot(i)->worker;

		if (worker != NULL)
			SetLatch(worker);
	}
}

static void
complain_of_shortage(void)
{
	static Moment quiet_until = 0;

	if (clock_now() < quiet_until)
		return;
	quiet_until = clock_after_ms(COMPLAINT_INTERVAL_MS);
	ereport(LOG, errmsg("pg_coord is short of background worker slots"),
			errdetail("Databases take turns, which delays expiry and notifications."),
			errhint("Raise max_worker_processes and restart the server."));
}

static int
longest_unserved_first(const ListCell *a, const ListCell *b)
{
	Moment first = ((const Post *) lfirst(a))->last_start;
	Moment second = ((const Post *) lfirst(b))->last_start;

	return compare_int64(first, second);
}

/* Starts the workers that are needed now, and says when to look again. */
static Moment
staff_posts(void)
{
	List	 *all = all_posts();
	Moment	  next = MOMENT_NEVER;
	bool	  short_of_slots = false;
	ListCell *cell;

	list_sort(all, longest_unserved_first);
	foreach (cell, all)
	{
		Post	 *post = lfirst(cell);
		Database *slot = database_find(post->database);
		Moment	  due = post->unvisited ? MOMENT_AT_ONCE : MOMENT_NEVER;

		if (!reap(post, slot) || (slot != NULL && slot->worker != NULL))
			continue;
		if (!post->listed)
		{
			hash_search(posts, &post->database, HASH_REMOVE, NULL);
			continue;
		}
		if (slot != NULL)
			due = Min(due, duty_next_due(slot));
		due = Max(due, post->not_before);

		if (due <= clock_now())
		{
			bool blocked = yield_database_is_wanted(post->database);

			if (!blocked && start_worker(post, slot))
				continue;
			short_of_slots |= !blocked;
			if (!blocked && slot != NULL)
				complain_of_shortage();
			due = clock_after_ms(RETRY_MS);
		}
		next = Min(next, due);
	}

	launcher->short_of_slots = short_of_slots;
	if (short_of_slots)
		announce_shortage();
	return next;
}

static void
relist_databases(void)
{
	HASH_SEQ_STATUS scan;
	Post		   *post;

	launcher->databases_changed = false;
	pg_memory_barrier();
	hash_seq_init(&scan, posts);
	while ((post = hash_seq_search(&scan)) != NULL)
		post->listed = false;
	list_databases();
}

/* The log's bounds may have changed, also where no worker is there to see it. */
static void
request_trims(void)
{
	for (int i = 0; i < database_slots_used(); i++)
		if (OidIsValid(database_slot(i)->id))
			duty_request_in(database_slot(i), DUTY_TRIM, MOMENT_AT_ONCE);
}

static void
request_all_duties(void)
{
	for (int i = 0; i < database_slots_used(); i++)
		if (OidIsValid(database_slot(i)->id))
			duty_request_all_in(database_slot(i));
}

static void
step_down(int code, Datum unused)
{
	launcher->short_of_slots = false;
	database_set_launcher(NULL);
}

void
coord_launcher_main(Datum unused)
{
	HASHCTL		  control = {.keysize = sizeof(Oid), .entrysize = sizeof(Post)};
	MemoryContext scratch =
		AllocSetContextCreate(TopMemoryContext, "pg_coord launcher", ALLOCSET_DEFAULT_SIZES);

	process_start();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	process_pin_settings();
	posts = hash_create("pg_coord posts", 16, &control, HASH_ELEM | HASH_BLOBS);
	before_shmem_exit(step_down, 0);
	database_set_launcher(MyLatch);
	launcher->databases_changed = true;

	for (;;)
	{
		long timeout_ms;
		long tick_ms;

		if (process_check_signals())
			request_trims();
		if (process_clock_has_stepped())
			request_all_duties();
		if (launcher->databases_changed)
			relist_databases();

		MemoryContextSwitchTo(scratch);
		timeout_ms = clock_ms_until(staff_posts());
		MemoryContextReset(scratch);
		tick_ms = clock_ms_until(worker_hooks.tick());
		wait_for_latch(Min(Min(timeout_ms, tick_ms), CLOCK_WATCH_MS), WAIT_LAUNCHER_MAIN);
	}
}
